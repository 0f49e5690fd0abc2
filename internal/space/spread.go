package space

import (
	"bytes"
	"context"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/buffer"
)

// This file has the calls that only vnode's Space.Serve needs, and what builds on that.

// TakeRole reports whether this is the first call with that role, on any handle of the process.
func (s *Space) TakeRole(role string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.roles, role) {
		return false
	}
	s.roles = append(s.roles, role)
	return true
}

// Holdings returns the processes, and who holds which of ids, as of the log's entry index.
func (s *Space) Holdings(ids interval.Set) (index uint64, _ []ownership.Member, _ []ownership.HolderIDs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc.Table().Index(), s.proc.Processes(), s.proc.Table().ByHolder(ids)
}

// AwaitEntry returns once the log has changed the table after the entry index, or the handle or ctx has ended.
func (s *Space) AwaitEntry(ctx context.Context, index uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.room.Until(ctx, &s.mu, func() bool { return s.proc.Table().Index() > index || s.err() != nil }) // the caller looks at ctx
}

// TrySend is Send for a caller that must not block. It reports whether it has sent, and never why not.
func (s *Space) TrySend(to uint64, tag int, data []byte) (sent bool) {
	kept := buffer.Share(buffer.Clone(data))
	defer kept.Release()
	var pump routing.Pump
	if s.mu.Lock(); s.err() == nil {
		s.pump.Armed = true
		sent, _ = s.proc.TrySend(s.self, to, tag, nil, buffer.Slice{Bytes: kept.Bytes, Owner: kept})
		pump, s.pump = s.pump, routing.Pump{}
		s.step()
	}
	s.mu.Unlock()
	pump.Run()
	return sent
}

// AwaitRead returns once all that the process has sent under tag has been read, or given up.
func (s *Space) AwaitRead(ctx context.Context, tag int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.room.Until(ctx, &s.mu, func() bool { return !s.proc.HasUnread(tag) || s.err() != nil }) // usable looks at ctx
	return s.usable(ctx)
}

// Park releases ids, and leaves a copy of state for their next holder.
func (s *Space) Park(ctx context.Context, ids interval.Set, tag int, state []byte) error {
	if err := checkMessage(ids, tag, state); err != nil {
		return err
	}
	state = bytes.Clone(state)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	call, err := s.proc.Park(ids, tag, state)
	if err != nil {
		return err
	}
	return s.await(ctx, call, opRelease, ids)
}
