package space

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// Space is one caller's handle on its node's process of a space. Its methods are those
// of vnode.Space, which describes them.
type Space struct {
	*process
	// closed is set by a Close that left the process to other handles.
	closed bool
}

// newHandle returns nil if the process is on its way out.
func (p *process) newHandle() *Space {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing.Load() {
		return nil
	}
	p.handles++
	return &Space{process: p}
}

// err returns why the handle can no longer be used, or nil.
func (s *Space) err() error {
	if s.closed {
		return delivery.ErrClosed
	}
	return s.proc.Err()
}

// maxIntervals is the most intervals in the set of one call.
const maxIntervals = 1 << 16

// addresses is every ID that a message can go to.
var addresses = interval.Range(0, 2*ownership.Base)

// Self returns the process's own address.
func (s *Space) Self() uint64 { return s.self }

// Held returns the IDs that the process holds.
func (s *Space) Held() interval.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err() != nil {
		return nil
	}
	return s.proc.Held()
}

// Processes returns the processes of the space, oldest first.
func (s *Space) Processes() []ownership.Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc.Processes()
}

// Holder returns the process that holds id, as far as this one knows.
func (s *Space) Holder(id uint64) (ownership.Member, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	claim, _ := s.proc.Table().Claims().At(id)
	if m := s.proc.Table().Member(claim.Holder); m != nil && !m.MailHolder {
		return *m, true
	}
	return ownership.Member{}, false
}

func (s *Space) usable(ctx context.Context) error {
	if err := s.err(); err != nil {
		return err
	}
	return ctx.Err()
}

// await waits for the outcome of a call. op and ids describe it to phx why.
func (s *Space) await(ctx context.Context, call *delivery.Call, op op, ids interval.Set) error {
	about := appCall{op: op, match: &delivery.Match{To: ids}}
	var woken cond.Var
	call.OnDone = woken.Raise
	defer delete(s.awaiting, &woken)
	s.step()
	for !call.Done && s.err() == nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.awaiting[&woken] = true
		s.wait(ctx, &woken, &about)
	}
	if !call.Done {
		return s.err()
	}
	return call.Err
}

// wakeAwaiting has the calls in await look again, when a handle or the process is closed.
func (p *process) wakeAwaiting() {
	for woken := range p.awaiting {
		woken.Raise()
		delete(p.awaiting, woken)
	}
}

// Assume takes ids.
func (s *Space) Assume(ctx context.Context, ids interval.Set) error {
	_, _, err := s.Adopt(ctx, ids, nil)
	return err
}

// Adopt is Assume that tells which of ids come without a state: the fresh ones, which
// nobody has held before, and the others, whose state is lost. For check, see [delivery.Process.AssumeIf].
func (s *Space) Adopt(ctx context.Context, ids interval.Set, check func(state []byte) error) (fresh, lost interval.Set, _ error) {
	if beyond := ids.Subtract(ownership.Claimable); !beyond.Empty() {
		return nil, nil, fmt.Errorf("IDs %v are out of range: only those below 2^62 can be assumed", beyond)
	}
	if err := checkSet(ids); err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.calls.Until(ctx, &s.mu, func() bool { return s.quarantine == nil || s.err() != nil }) // usable looks at ctx
	if err := s.usable(ctx); err != nil || ids.Empty() {
		return nil, nil, err
	}
	call, retract := s.proc.AssumeIf(ids, check)
	err := s.await(ctx, call, opAssume, ids)
	if !call.Done && s.proc.Err() == nil {
		retract()
		s.step()
	}
	return call.Stateless.Intersect(call.Fresh), call.Stateless.Subtract(call.Fresh), err
}

// Release lets go of ids.
func (s *Space) Release(ctx context.Context, ids interval.Set) error {
	if err := checkSet(ids); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil || ids.Empty() {
		return err
	}
	call, err := s.proc.Release(ids)
	if err != nil {
		return err
	}
	return s.await(ctx, call, opRelease, ids)
}

func checkSet(ids interval.Set) error {
	if len(ids) > maxIntervals {
		return fmt.Errorf("the set has %d intervals, and the limit for one call is %d: split it", len(ids), maxIntervals)
	}
	return nil
}

func checkMessage(ids interval.Set, tag int, data []byte) error {
	return cmp.Or(checkContents(tag, data), checkSet(ids))
}

func checkContents(tag int, data []byte) error {
	if tag < 0 {
		return fmt.Errorf("tag %d is negative", tag)
	}
	if len(data) > delivery.MaxMessage {
		return fmt.Errorf("%d bytes are too many for one message, whose limit is %d", len(data), delivery.MaxMessage)
	}
	return nil
}

// Flush waits until the messages sent so far have arrived.
func (s *Space) Flush(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	call := s.proc.Flush()
	err := s.await(ctx, call, opFlush, nil)
	call.Done = true
	return err
}

// Transfer moves ids, with a copy of state, to the process taker.
func (s *Space) Transfer(ctx context.Context, ids interval.Set, taker uint64, tag int, state []byte) error {
	if err := checkMessage(ids, tag, state); err != nil {
		return err
	}
	if !addresses.Contains(taker) {
		return fmt.Errorf("the taker's address %d is out of range", taker)
	}
	state = bytes.Clone(state)
	s.mu.Lock()
	defer s.mu.Unlock()
	// The app may have heard of the taker before our log has.
	_ = s.room.Until(ctx, &s.mu, func() bool { return s.proc.Knows(taker) || s.err() != nil }) // usable looks at ctx
	if err := s.usable(ctx); err != nil || ids.Empty() {
		return err
	}
	t, err := s.proc.Transfer(ids, taker, tag, state)
	if err != nil {
		return err
	}
	if err = s.await(ctx, &t.Call, opTransfer, ids); t.Done || s.proc.Err() != nil {
		return err
	}
	// The caller must learn where the IDs are, so this wait outlasts ctx and the handle.
	s.proc.CancelTransfer(t, err)
	return (&Space{process: s.process}).await(context.WithoutCancel(ctx), &t.Call, opTransfer, ids)
}
