package space

import (
	"bytes"
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/buffer"
	"github.com/phx-grid/phx/internal/custody"
	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/signal"
)

// Send sends a copy of data to one ID.
func (s *Space) Send(ctx context.Context, from, to uint64, tag int, data []byte) error {
	if !addresses.Contains(to) {
		return fmt.Errorf("ID %d is out of range", to)
	}
	if err := checkMessage(nil, tag, data); err != nil {
		return err
	}
	data = buffer.Clone(data)
	s.mu.Lock()
	defer s.unlock()
	if err := s.awaitRoom(ctx, from, interval.Set{{Lo: to, Hi: to + 1}}, tag); err != nil {
		buffer.Put(data)
		return err
	}
	s.posting = true
	s.proc.SendOne(from, to, tag, data)
	s.step()
	return nil
}

// Multicast sends one copy of data to each of ids. The links' own writers take it
// from there, side by side.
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
	s.proc.Send(from, ids, tag, data)
	s.step()
	return nil
}

func (s *Space) awaitRoom(ctx context.Context, from uint64, ids interval.Set, tag int) error {
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		if room, err := s.proc.HasRoom(from, ids, tag); room || err != nil {
			return err
		}
		s.wait(ctx, &s.room)
	}
}

// Recv waits for a message that matches.
func (s *Space) Recv(ctx context.Context, match custody.Match) (custody.Delivery, error) {
	s.mu.Lock()
	defer s.unlock()
	for {
		if err := s.usable(ctx); err != nil {
			return custody.Delivery{}, err
		}
		s.posting = true // for receipts
		if d, ok := s.proc.Recv(match); ok {
			s.step()
			return d, nil
		}
		s.posting = false
		s.wait(ctx, &s.mail)
	}
}

// TryRecv takes a message that matches, if there is one.
func (s *Space) TryRecv(match custody.Match) (d custody.Delivery, ok bool, err error) {
	s.mu.Lock()
	if d, ok = s.proc.Recv(match); ok {
		s.step()
	} else {
		err = s.proc.Err()
	}
	s.mu.Unlock()
	if !ok {
		s.host.net.Pause()
	}
	return d, ok, err
}

// unlock ends a call that may have posted a frame, and writes that.
func (s *Space) unlock() {
	errand := s.errand
	s.posting, s.errand = false, overlay.Errand{}
	s.mu.Unlock()
	s.host.net.Run(errand)
}

// wait lets go of mu until sig is raised or ctx ends, and reads the links meanwhile.
func (s *Space) wait(ctx context.Context, sig *signal.Signal) {
	seen := sig.Count()
	s.mu.Unlock()
	defer s.mu.Lock()
	s.host.net.Attend(func() bool { return sig.Count() != seen || ctx.Err() != nil }, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sig.Count() == seen {
			_ = sig.Wait(ctx, &s.mu) // the caller looks at ctx
		}
	})
}
