package delivery

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// EventKind says what an [Event] tells.
type EventKind int

// The kinds of event. Package vnode exports and describes them.
const (
	Snapshot EventKind = iota + 1
	Joined
	Leaving
	Left
	Failed
	Undelivered
)

// Event is a change that the app may want to know of.
type Event struct {
	Kind    EventKind
	Process ownership.Member
	IDs     interval.Set
	// Messages counts what an Undelivered event gave up.
	Messages uint64
	// Processes is the space after the event, oldest first.
	Processes []ownership.Member
}

// Processes returns the members that have an app, oldest first.
func (p *Process) Processes() []ownership.Member {
	out := make([]ownership.Member, 0, len(p.log.Members()))
	for _, m := range p.log.Members() {
		if !m.MailHolder {
			out = append(out, m)
		}
	}
	return out
}

func (p *Process) announce(kind EventKind, c ownership.Change) {
	if !c.Member.MailHolder {
		p.emit(Event{Kind: kind, Process: c.Member, IDs: c.Freed})
	}
}

func (p *Process) emit(e Event) {
	e.Processes = p.Processes()
	p.news.Events = append(p.news.Events, e)
}
