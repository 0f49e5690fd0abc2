package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/peer"
)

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
	id, verdict, err := s.open(target.ID)
	if err != nil {
		return err
	}
	defer s.forget(id)
	if _, err := s.call(watch, target.ID, request{Verb: verbLeave, Verdict: id}); err != nil && watch.Err() == nil && !errors.Is(err, errGone) {
		return err
	}
	<-watch.Done()
	if err := context.Cause(watch); !errors.Is(err, errLeft) {
		return err
	}
	select {
	case ans := <-verdict: // it comes before the goodbye
		return ans.err()
	default:
		return nil
	}
}

// owedVerdict is a member's call that waits for [Server.Drained].
type owedVerdict struct {
	to   peer.ID
	call uint64
}

func (s *Server) oweVerdict(to peer.ID, call uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call != 0 && len(s.verdicts) < maxCalls {
		s.verdicts = append(s.verdicts, owedVerdict{to, call})
	}
}

// Drained tells those who asked for the node's leave that it has cut the node's own
// jobs short, if err says so. The node calls it before its goodbye.
func (s *Server) Drained(err error) {
	if err == nil {
		return
	}
	ans := answer{Error: fmt.Sprintf("%s left before its own jobs had ended: %v", s.members.Self().Name, err)}
	s.mu.Lock()
	verdicts := s.verdicts
	s.mu.Unlock()
	for _, v := range verdicts {
		s.send(v.to, envelope{Call: v.call, Answer: &ans})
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
