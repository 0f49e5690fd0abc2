package space

import (
	"bytes"
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// Send sends a copy of data to one ID.
func (s *Space) Send(ctx context.Context, from, to uint64, tag int, data []byte) error {
	if len(data) < flow.LongBody && to < 2*ownership.Base && tag >= 0 && ctx.Err() == nil { // most messages
		var sent bool
		if s.mu.Lock(); !s.closed {
			if sent, _ = s.proc.TrySend(from, to, tag, nil, buffer.Slice{Bytes: data}); s.proc.HasNews() {
				s.step()
			}
		}
		if s.mu.Unlock(); sent {
			return nil
		}
	}
	return s.awaitSend(ctx, from, to, tag, data)
}

// awaitSend is Send for a message that is long, has to wait or fails.
func (s *Space) awaitSend(ctx context.Context, from, to uint64, tag int, data []byte) (err error) {
	if !addresses.Contains(to) {
		return fmt.Errorf("ID %d is out of range", to)
	}
	if err := checkContents(tag, data); err != nil {
		return err
	}
	kept := keep(data)
	defer kept.Return(func() { s.manager.net.Poll(1) })
	var pump routing.Pump
	s.mu.Lock()
	err = s.awaitRoom(ctx, from, one(to), tag, func() (sent bool, err error) {
		s.pump.Armed = true
		sent, err = s.proc.TrySend(from, to, tag, nil, buffer.Slice{Bytes: kept.Bytes, Owner: kept})
		pump, s.pump = s.pump, routing.Pump{}
		return sent, err
	})
	s.mu.Unlock()
	pump.Run()
	return err
}

// borrowBytes is the size from which the sender's copy of a message is put off until the message
// is on its link. A receiver that waits for one so large confirms it at once, which spares the copy.
const borrowBytes = 1 << 20

func keep(data []byte) *buffer.Shared {
	if len(data) >= borrowBytes {
		return buffer.Borrow(nil, data)
	}
	return buffer.Share(buffer.Clone(data))
}

// awaitRoom calls send until that has found room, or failed.
func (s *Space) awaitRoom(ctx context.Context, from uint64, ids interval.Set, tag int, send func() (bool, error)) error {
	call := appCall{op: opSend, match: &delivery.Match{From: one(from), To: ids, Tags: []int{tag}}}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if sent, err := send(); sent || err != nil {
			s.step()
			return err
		}
		s.wait(ctx, &s.room, &call)
	}
}

func one(id uint64) interval.Set { return interval.Set{{Lo: id, Hi: id + 1}} }

// Multicast sends one copy of data to each of ids. Unlike Send, it leaves the
// writing to the links' goroutines, which work in parallel.
func (s *Space) Multicast(ctx context.Context, from uint64, ids interval.Set, tag int, data []byte) error {
	if err := checkMessage(ids, tag, data); err != nil {
		return err
	}
	if !addresses.Covers(ids) {
		return fmt.Errorf("IDs %v are out of range", ids.Subtract(addresses))
	}
	data = bytes.Clone(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.awaitRoom(ctx, from, ids, tag, func() (bool, error) {
		room, err := s.proc.HasRoom(from, ids, tag)
		if room {
			s.proc.Send(from, ids, tag, nil, data)
		}
		return room, err
	})
}

// A receiver that finds messages waiting polls the links after pollEvery of them. That is
// more than a frame of small ones brings, so it catches up.
const pollEvery = 1024

// Recv waits for a message that matches, and puts it into d. Its data goes to the
// start of buf, if it fits.
func (s *Space) Recv(ctx context.Context, d *delivery.Delivery, match *delivery.Match, buf []byte) error {
	call, poll := appCall{op: opRecv, match: match}, false
	s.mu.Lock()
	for got := false; !got; {
		if err := s.usable(ctx); err != nil {
			s.mu.Unlock()
			return err
		}
		if got = s.proc.RecvTo(d, match, buf); got {
			s.taken++
			if poll = s.taken%pollEvery == 0; s.proc.HasNews() {
				s.step()
			}
			break
		}
		posted := s.proc.Post(match, buf)
		if s.wait(ctx, &s.mail, &call); posted && s.proc.Placing() {
			reclaim := s.reclaim // something else has happened, and must not wait for the long message
			s.mu.Unlock()
			reclaim()
			s.mu.Lock()
		}
		got = posted && s.proc.Unpost(d)
	}
	if s.mu.Unlock(); poll {
		s.manager.net.Poll(pollEvery)
	}
	if data := d.Data; !d.Copied && len(data) <= len(buf) {
		if d.Data = buf[:buffer.Copy(buf, data)]; d.Sole {
			buffer.Put(data)
		}
	}
	return nil
}

// TryRecv is Recv without the wait. It reports whether there was a message.
func (s *Space) TryRecv(d *delivery.Delivery, match *delivery.Match) (bool, error) {
	s.mu.Lock()
	ok, err := !s.closed && s.proc.RecvTo(d, match, nil), s.err()
	s.step()
	if s.mu.Unlock(); ok {
		return true, nil
	}
	s.manager.net.Yield()
	return false, err
}

// wait releases mu until sig is raised or ctx ends, and polls the links meanwhile.
func (s *Space) wait(ctx context.Context, sig *cond.Var, call *appCall) {
	seen := sig.Count()
	s.mu.Unlock()
	s.manager.net.Wait(func() bool { return sig.Count() != seen || ctx.Err() != nil }, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sig.Count() == seen {
			defer s.blocked.remove(s.blocked.add(call))
			_ = sig.Wait(ctx, &s.mu) // the caller looks at ctx
		}
	})
	s.mu.Lock()
}
