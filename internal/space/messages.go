package space

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/flow"
)

// Send sends a copy of data to one ID.
func (s *Space) Send(ctx context.Context, from, to uint64, tag int, data []byte) error {
	if !addresses.Contains(to) {
		return fmt.Errorf("ID %d is out of range", to)
	}
	if err := checkContents(tag, data); err != nil {
		return err
	}
	kept := buffer.Slice{Bytes: data}
	long := len(data) >= flow.LongBody
	if long {
		kept.Owner = buffer.Share(buffer.Clone(data))
		kept.Bytes = kept.Owner.Bytes
	}
	s.mu.Lock()
	sent, err := s.trySend(ctx, from, to, tag, &kept)
	if !sent && err == nil {
		call := appCall{op: opSend, match: &delivery.Match{From: one(from), To: one(to), Tags: []int{tag}}}
		for !sent && err == nil {
			s.wait(ctx, &s.room, &call)
			sent, err = s.trySend(ctx, from, to, tag, &kept)
		}
	}
	if !long {
		s.mu.Unlock()
		return err
	}
	pump := s.pump
	s.pump = routing.Pump{}
	s.mu.Unlock()
	pump.Run()
	kept.Owner.Release()
	return err
}

func (s *Space) trySend(ctx context.Context, from, to uint64, tag int, data *buffer.Slice) (sent bool, err error) {
	if err := s.usable(ctx); err != nil {
		return false, err
	}
	s.pumping = data.Owner != nil
	sent, err = s.proc.TrySend(from, to, tag, nil, *data)
	s.pumping = false
	s.step()
	return sent, err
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
	call := appCall{op: opSend, match: &delivery.Match{From: one(from), To: ids, Tags: []int{tag}}}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if room, err := s.proc.HasRoom(from, ids, tag); err != nil {
			return err
		} else if room {
			break
		}
		s.wait(ctx, &s.room, &call)
	}
	s.proc.Send(from, ids, tag, nil, data)
	s.step()
	return nil
}

// Recv waits for a message that matches, and puts it into d. Its data goes to the
// start of buf, if it fits.
func (s *Space) Recv(ctx context.Context, d *delivery.Delivery, match *delivery.Match, buf []byte) error {
	if err := s.awaitMessage(ctx, d, match, buf); err != nil {
		return err
	}
	if data := d.Data; !d.Copied && len(data) <= len(buf) {
		if d.Data = buf[:buffer.Copy(buf, data)]; d.Sole {
			buffer.Put(data)
		}
	}
	return nil
}

func (s *Space) awaitMessage(ctx context.Context, d *delivery.Delivery, match *delivery.Match, buf []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := appCall{op: opRecv, match: match}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if s.take(d, match, buf) {
			return nil
		}
		posted := s.proc.Post(match, buf)
		if s.wait(ctx, &s.mail, &call); !posted {
			continue
		}
		if s.proc.Placing() {
			s.finishPlacing(ctx, &call)
		}
		if s.proc.Unpost(d) {
			return nil
		}
	}
}

// placingPatience is how long a receive sticks to a long message that has begun to
// arrive in its buffer, once anything else has happened.
const placingPatience = 100 * time.Millisecond

// finishPlacing returns once nothing more is written to the buffer of the posted receive.
func (s *Space) finishPlacing(ctx context.Context, call *appCall) {
	ctx, cancel := context.WithTimeout(ctx, placingPatience)
	defer cancel()
	for s.proc.Placing() && s.usable(ctx) == nil {
		s.wait(ctx, &s.mail, call)
	}
	if reclaim := s.reclaim; s.proc.Placing() {
		s.mu.Unlock()
		defer s.mu.Lock()
		reclaim()
	}
}

// TryRecv is Recv without the wait. It reports whether there was a message.
func (s *Space) TryRecv(d *delivery.Delivery, match *delivery.Match) (bool, error) {
	s.mu.Lock()
	ok, err := !s.closed && s.take(d, match, nil), s.err()
	if s.mu.Unlock(); ok {
		return true, nil
	}
	s.manager.net.Yield()
	return false, err
}

func (s *Space) take(d *delivery.Delivery, match *delivery.Match, buf []byte) bool {
	ok := s.proc.RecvTo(d, match, buf)
	if ok {
		s.step()
	}
	return ok
}

// wait releases mu until sig is raised or ctx ends, and polls the links meanwhile.
func (s *Space) wait(ctx context.Context, sig *cond.Var, call *appCall) {
	seen := sig.Count()
	s.mu.Unlock()
	defer s.mu.Lock()
	s.manager.net.Wait(func() bool { return sig.Count() != seen || ctx.Err() != nil }, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sig.Count() == seen {
			defer s.blocked.remove(s.blocked.add(call))
			_ = sig.Wait(ctx, &s.mu) // the caller looks at ctx
		}
	})
}
