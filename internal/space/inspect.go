package space

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
)

// Inspect fills in the spaces' part of a snapshot. Their locks are never held over
// the app's code or the disk, so it needs no deadline.
func (m *Manager) Inspect(_ context.Context, q inspect.Query, snap *inspect.Snapshot) {
	self := m.members.Self()
	for _, p := range m.processes() {
		view := inspect.Space{Name: p.name, Job: self.Job()}
		if self.Scope != "" {
			view.Name = strings.TrimPrefix(p.name, self.Scope+"/")
		}
		p.inspect(&view, &snap.Queues, view.Of(q.Job))
		snap.Spaces = append(snap.Spaces, view)
	}
	slices.SortStableFunc(snap.Spaces, func(a, b inspect.Space) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *process) inspect(view *inspect.Space, queues *inspect.Queues, detail bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if view.MailHolder, view.Waiting = p.mailHolder, p.waiting(); !p.proc.Admitted() {
		return
	}
	queues.Add(inspect.Queues{MailboxBytes: p.proc.InboxBytes(), OutboxBytes: p.proc.OutboxBytes()})
	if !detail || p.proc.Closed() {
		return
	}
	view.Self, view.Calls, view.Detail = p.self, p.blocked.inspect(), p.proc.Detail()
	if held := p.proc.Held(); !held.Empty() {
		view.Held = held.String()
	}
}

// shownItems bounds the tags and intervals that are recorded of a call.
const shownItems = 16

// appCall describes a call that may have to wait. It stays on its caller's stack.
type appCall struct {
	op    op
	match *delivery.Match
	since int64 // when it first blocked, in nanoseconds of Unix time
}

// op is a method of the app's that can wait. It is no string, since copying one out
// of an appCall would move the call's match to the heap.
type op uint8

const (
	opSend op = iota + 1
	opRecv
	opAssume
	opRelease
	opFlush
	opTransfer
)

var opNames = [...]string{"", "Send", "Recv", "Assume", "Release", "Flush", "Transfer"}

// blockedCalls records the calls that are blocked in a process. A call is recorded only
// once it has stopped polling, and in a slot that is reused, so that it allocates nothing.
type blockedCalls struct {
	slots []blockedCall
	free  []int
}

type blockedCall struct {
	op    op // 0 in a free slot
	match delivery.Match
	// anyFrom and anyTo are set for a field that was nil, which its copy does not show.
	anyFrom, anyTo bool
	since          int64
}

// add copies c into a slot, which the caller must remove.
func (b *blockedCalls) add(c *appCall) (slot int) {
	if c.since == 0 {
		c.since = time.Now().UnixNano()
	}
	if n := len(b.free); n > 0 {
		slot, b.free = b.free[n-1], b.free[:n-1]
	} else {
		slot, b.slots = len(b.slots), append(b.slots, blockedCall{})
	}
	call := &b.slots[slot]
	call.op, call.since, call.anyFrom, call.anyTo = c.op, c.since, c.match.From == nil, c.match.To == nil
	m := &call.match
	m.From, m.To, m.Tags = copyFew(m.From, c.match.From), copyFew(m.To, c.match.To), copyFew(m.Tags, c.match.Tags)
	return slot
}

func (b *blockedCalls) remove(slot int) { b.slots[slot].op, b.free = 0, append(b.free, slot) }

func copyFew[S ~[]E, E int | interval.Span](room, items S) S {
	return append(room[:0], items[:min(len(items), shownItems)]...)
}

func (b *blockedCalls) inspect() (calls []inspect.Call) {
	text := func(ids interval.Set, all bool) string {
		if all {
			return ""
		}
		return ids.String()
	}
	for _, c := range b.slots {
		if c.op != 0 {
			calls = append(calls, inspect.Call{
				Op: opNames[c.op], From: text(c.match.From, c.anyFrom), To: text(c.match.To, c.anyTo), Tags: slices.Clone(c.match.Tags),
				AgeSeconds: max(time.Since(time.Unix(0, c.since)).Seconds(), 0),
			})
		}
	}
	return calls
}
