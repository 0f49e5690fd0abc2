package space

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// Inspect fills in the spaces' part of a snapshot. Their locks are never held over
// the app's code or the disk, so it needs no deadline.
func (h *Manager) Inspect(_ context.Context, q inspect.Query, snap *inspect.Snapshot) {
	scope := h.members.Self().Scope
	for _, s := range h.spaces() {
		view := inspect.Space{Name: s.name, Job: scope}
		if scope != "" {
			view.Name = strings.TrimPrefix(s.name, scope+"/")
		}
		s.inspect(&view, &snap.Queues, view.Of(q.Job))
		snap.Spaces = append(snap.Spaces, view)
	}
	slices.SortStableFunc(snap.Spaces, func(a, b inspect.Space) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *process) inspect(view *inspect.Space, queues *inspect.Queues, detail bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if view.Keeper, view.Waiting = s.mailHolder, s.waiting(); s.proc == nil {
		return
	}
	queues.Add(inspect.Queues{MailboxBytes: s.proc.InboxBytes(), OutboxBytes: s.proc.OutboxBytes()})
	if !detail || s.ended {
		return
	}
	view.Self, view.Calls, view.Detail = s.self, s.sleepers.calls(), s.proc.Detail()
	if held := s.proc.Held(); !held.Empty() {
		view.Held = held.String()
	}
}
