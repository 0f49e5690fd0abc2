// Package host has what a member does for others, beside working on cells. Each service
// is a package below this one, with both the caller's side and the member's:
//
//   - remote runs a command, for `phx exec`.
//   - distribution sends files to many members and back, for `phx cp` and for programs.
//   - program runs a user's program on the members, for `phx run PROGRAM`.
//   - sweepjob runs the tasks of `phx map`, by the conventions in package sweep.
//   - detached keeps a job in the cluster and drives it, for `phx run --detach`.
//
// They start their processes with package child. A [Supervisor] admits a service's
// work, and ends it when the member leaves or closes.
package host

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// The refusals of [Supervisor.Admit].
var (
	ErrNoExec  = errors.New("refused: the member was started with --no-exec")
	ErrLeaving = errors.New("refused: the member is leaving")
)

// Supervisor keeps track of the work that one service has under way. It is safe for
// concurrent use.
type Supervisor struct {
	// Leaving ends when the work is to finish in good order. Life ends when it must
	// stop at once, and ends Leaving too.
	Leaving, Life context.Context
	// BeginLeave ends Leaving, and Kill ends Life. After either, nothing is admitted.
	BeginLeave, Kill context.CancelFunc

	noExec  bool
	mu      cond.Monitor
	running []string
}

// NewSupervisor returns a supervisor, which with noExec admits nothing.
func NewSupervisor(noExec bool) *Supervisor {
	s := &Supervisor{noExec: noExec}
	s.Life, s.Kill = context.WithCancel(context.Background())
	s.Leaving, s.BeginLeave = context.WithCancel(s.Life)
	return s
}

// Admit counts a piece of work as running until done is called, once.
func (s *Supervisor) Admit(name string) (done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noExec {
		return nil, ErrNoExec
	} else if s.Leaving.Err() != nil {
		return nil, ErrLeaving
	}
	s.running = append(s.running, name)
	return func() {
		s.mu.Update(func() {
			i := slices.Index(s.running, name)
			s.running = slices.Delete(s.running, i, i+1)
		})
	}, nil
}

// Running returns the names of the running work, in the order of its admission.
func (s *Supervisor) Running() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.running)
}

// Wait returns once no work is running, or with the error of ctx.
func (s *Supervisor) Wait(ctx context.Context) error {
	return s.mu.Await(ctx, func() bool { return len(s.running) == 0 })
}

// KillHalfway calls Kill halfway to the deadline of ctx, if it has one, unless stop is
// called first. That leaves the other half for the rest of a leave.
func (s *Supervisor) KillHalfway(ctx context.Context) (stop func() bool) {
	if deadline, ok := ctx.Deadline(); ok {
		return time.AfterFunc(time.Until(deadline)/2, s.Kill).Stop
	}
	return func() bool { return true }
}

// Close kills the work, and waits until it has ended.
func (s *Supervisor) Close() {
	s.Kill()
	_ = s.Wait(context.Background()) // only a context makes it fail
}

// ChildAddrs returns the seed and the address to listen on for a child process of a
// node that is bound to an address. The child keeps to the same interfaces.
func ChildAddrs(bound netip.AddrPort) (seed, listen string) {
	if bound.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), bound.Port()).String(), ":0"
	}
	return bound.String(), net.JoinHostPort(bound.Addr().String(), "0")
}
