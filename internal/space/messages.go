package space

import (
	"bytes"
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing"
)

// Send sends a copy of data to one ID.
func (s *Space) Send(ctx context.Context, from, to uint64, tag int, data []byte) error {
	if !addresses.Contains(to) {
		return fmt.Errorf("ID %d is out of range", to)
	}
	if err := checkContents(tag, data); err != nil {
		return err
	}
	if len(data) > delivery.ShortBytes {
		data = buffer.Clone(data)
	}
	s.mu.Lock()
	defer s.unlock()
	if s.posting = true; ctx.Err() == nil && !s.closed && s.proc.SendOnTrack(from, to, tag, data) {
		return nil
	}
	s.posting = false
	if err := s.awaitRoom(ctx, from, interval.Set{{Lo: to, Hi: to + 1}}, tag); err != nil {
		return err
	}
	s.posting = true
	s.proc.SendOne(from, to, tag, data)
	s.step()
	return nil
}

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
	if err := s.awaitRoom(ctx, from, ids, tag); err != nil {
		return err
	}
	s.proc.Send(from, ids, tag, nil, data)
	s.step()
	return nil
}

func (s *Space) awaitRoom(ctx context.Context, from uint64, ids interval.Set, tag int) error {
	call := appCall{op: opSend, match: &delivery.Match{From: interval.Set{{Lo: from, Hi: from + 1}}, To: ids, Tags: []int{tag}}}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if room, err := s.proc.HasRoom(from, ids, tag); room || err != nil {
			return err
		}
		s.wait(ctx, &s.room, &call)
	}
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
	defer s.unlock()
	call := appCall{op: opRecv, match: match}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if s.take(d, match, buf) {
			return nil
		}
		s.wait(ctx, &s.mail, &call)
	}
}

// TryRecv is Recv without the wait. It reports whether there was a message.
func (s *Space) TryRecv(d *delivery.Delivery, match *delivery.Match) (bool, error) {
	s.mu.Lock()
	ok, err := !s.closed && s.take(d, match, nil), s.err()
	if s.unlock(); ok {
		return true, nil
	}
	s.manager.net.Pause()
	return false, err
}

func (s *Space) take(d *delivery.Delivery, match *delivery.Match, buf []byte) bool {
	s.posting = true // for receipts
	ok := s.proc.RecvTo(d, match, buf)
	if s.posting = false; ok {
		s.step()
	}
	return ok
}

// unlock ends a call, and writes the frame that it has posted, if any.
func (s *Space) unlock() {
	errand := s.errand
	s.posting, s.errand = false, routing.Errand{}
	s.mu.Unlock()
	s.manager.net.Run(errand)
}

// wait releases mu until sig is raised or ctx ends, and polls the links meanwhile.
func (s *Space) wait(ctx context.Context, sig *cond.Var, call *appCall) {
	seen := sig.Count()
	s.mu.Unlock()
	defer s.mu.Lock()
	s.manager.net.Attend(func() bool { return sig.Count() != seen || ctx.Err() != nil }, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sig.Count() == seen {
			defer s.blocked.remove(s.blocked.add(call))
			_ = sig.Wait(ctx, &s.mu) // the caller looks at ctx
		}
	})
}
