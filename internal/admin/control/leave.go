package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// errLeft ends the wait for a member that has announced that it left.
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
	w := &watchedLeave{member: target.ID}
	s.mu.Lock()
	s.leaves[w] = true
	s.mu.Unlock()
	_, err = call(watch, s, leave, target.ID, rpc.None{})
	if err == nil || watch.Err() != nil || errors.Is(err, rpc.ErrGone) {
		<-watch.Done()
		err = context.Cause(watch)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.leaves, w); errors.Is(err, errLeft) {
		return w.err // the notice arrives before the member has left
	}
	return err
}

// watchedLeave is a member's leave that a client waits for.
type watchedLeave struct {
	member peer.ID
	err    error // set if the leave has ended the member's own jobs
}

func (s *Server) receiveCutShort(from peer.ID, why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.leaves {
		if w.member == from {
			w.err = errors.New(why)
		}
	}
}

func (s *Server) leaveFor(asker peer.ID) {
	s.mu.Lock()
	s.askedToLeave[asker] = true
	s.mu.Unlock()
	s.leave()
}

// Drained tells those who asked for the node's leave that it has cut the node's own
// jobs short, if err says so. The node calls it before it announces that it has left.
func (s *Server) Drained(err error) {
	if err == nil {
		return
	}
	why := fmt.Sprintf("%s left before its own jobs had ended: %v", s.members.Self().Name, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	for asker := range s.askedToLeave {
		cutShort.Send(s.net.RPC(), asker, why)
	}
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
