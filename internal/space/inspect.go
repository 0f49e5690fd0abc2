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
func (m *Manager) Inspect(_ context.Context, q inspect.Query, snap *inspect.Snapshot) {
	scope := m.members.Self().Scope
	for _, p := range m.processes() {
		view := inspect.Space{Name: p.name, Job: scope}
		if scope != "" {
			view.Name = strings.TrimPrefix(p.name, scope+"/")
		}
		p.inspect(&view, &snap.Queues, view.Of(q.Job))
		snap.Spaces = append(snap.Spaces, view)
	}
	slices.SortStableFunc(snap.Spaces, func(a, b inspect.Space) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *process) inspect(view *inspect.Space, queues *inspect.Queues, detail bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if view.MailHolder, view.Waiting = p.mailHolder, p.waiting(); p.proc == nil {
		return
	}
	queues.Add(inspect.Queues{MailboxBytes: p.proc.InboxBytes(), OutboxBytes: p.proc.OutboxBytes()})
	if !detail || p.ended {
		return
	}
	view.Self, view.Calls, view.Detail = p.self, p.blocked.inspect(), p.proc.Detail()
	if held := p.proc.Held(); !held.Empty() {
		view.Held = held.String()
	}
}
