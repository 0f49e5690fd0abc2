package control

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/phx-grid/phx/internal/discovery"
)

// minIDPrefix keeps a mistyped name from matching an ID by chance.
const minIDPrefix = 8

// errLeft ends the wait for a member that has said goodbye.
var errLeft = errors.New("left")

// drain tells a member to leave, and waits until it has gone.
func (s *Server) drain(ctx context.Context, name string) error {
	target, err := Find(s.members.Members(), name)
	if err != nil {
		return err
	}
	if target.ID == s.net.ID() {
		return s.drainSelf(ctx)
	}

	// The call's answer only shows that the request arrived, and a quick leaver
	// may be gone before it has sent one. What counts is how the member goes.
	watch, gone := context.WithCancelCause(ctx)
	defer gone(nil)
	defer s.members.Subscribe(func(m discovery.Member) {
		switch {
		case m.ID != target.ID:
		case m.State == discovery.Left:
			gone(errLeft)
		case m.State == discovery.Failed:
			gone(fmt.Errorf("%s failed before it had handed everything over", target.Name))
		}
	})()
	if _, err := s.call(watch, target.ID, request{Verb: verbLeave}); err != nil && watch.Err() == nil && !errors.Is(err, errGone) {
		return err
	}
	<-watch.Done()
	if err := context.Cause(watch); !errors.Is(err, errLeft) {
		return err
	}
	return nil
}

func (s *Server) drainSelf(ctx context.Context) error {
	s.leave()
	select {
	case <-s.left:
	case <-ctx.Done():
	}
	// The overlay closes right after a leave, which ends ctx too.
	select {
	case <-s.left:
		return s.leftErr
	default:
		return fmt.Errorf("%s stopped before it had handed everything over", s.members.Self().Name)
	}
}

// Left tells the server how its own node's leave ended, for the clients that
// wait for it. The node calls it once, before it closes the overlay.
func (s *Server) Left(err error) {
	s.leftErr = err
	close(s.left)
}

func noSuchMember(name string) error {
	return fmt.Errorf("no member is named %q: `phx status` lists the members", name)
}

// Find returns the one member that has the name, or else an ID that starts so.
func Find(members []discovery.Member, name string) (discovery.Member, error) {
	var named, prefixed []discovery.Member
	for _, m := range members {
		if m.Name == name && m.Role != discovery.Child { // a child goes by its parent's name
			named = append(named, m)
		} else if len(name) >= minIDPrefix && strings.HasPrefix(m.ID.String(), name) {
			prefixed = append(prefixed, m)
		}
	}
	if len(named) == 0 {
		named = prefixed
	}
	switch len(named) {
	case 0:
		return discovery.Member{}, noSuchMember(name)
	case 1:
		return named[0], nil
	}
	var ids []string
	for _, m := range named {
		ids = append(ids, m.ID.Short())
	}
	return discovery.Member{}, fmt.Errorf("%d members are named %q: give one's ID instead (%s)",
		len(named), name, strings.Join(ids, ", "))
}
