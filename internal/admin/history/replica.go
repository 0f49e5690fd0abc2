package history

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// copyAfter is how long after its first event a guest asks for a copy. So a short job
	// costs nothing, and the driver of a long one can carry the history from host to host.
	copyAfter = time.Second
	// FillTimeout is how long a new copy waits to be filled before it counts as whole.
	// That ends the wait in a cluster whose founders have all started at once.
	FillTimeout = 3 * time.Second
)

// Replica is one node's part in the history. It is a pure state machine, which [Service]
// and the simulator run: after any other call, and when it is due, they call [Replica.Step].
//
// The history is a set, so copies merge in any order. Each node passes what is new to it on
// to its neighbours in a tree, and two that become neighbours compare all that they have.
type Replica struct {
	self    member
	members map[peer.ID]member // the others that are present
	log     *log

	// copyFrom is when the node begins to want a copy of everything, and zero if it does not.
	// Until then, it only passes its own events on.
	copyFrom time.Time
	whole    bool // the copy has been filled

	treeStale  bool
	parent     peer.ID // zero for the root, and for a node that has nobody to talk to
	root       bool
	neighbours map[peer.ID]*neighbour
	pushes     uint64 // counts them
	acks       []Outgoing

	reviewer
	// unknownSince has the detached jobs that may be lost.
	unknownSince map[string]time.Time
}

// member is what the history needs to know of a node.
type member struct {
	id    peer.ID
	name  string
	role  discovery.Role
	state discovery.State
	// notable is set if its coming and going is recorded.
	notable bool
}

// Notable reports whether the history has a member's coming and going. It leaves out a
// program's processes, and commands that lend no workers.
func Notable(m discovery.Member) bool {
	return m.Role == discovery.Host || m.Role == discovery.Library || m.Role == discovery.Guest && m.Workers > 0
}

func memberOf(m discovery.Member) member { return member{m.ID, m.Name, m.Role, m.State, Notable(m)} }

// NewReplica returns the replica of a node that has yet to join.
func NewReplica(self discovery.Member) *Replica {
	return &Replica{
		self: memberOf(self), members: map[peer.ID]member{}, log: newLog(), neighbours: map[peer.ID]*neighbour{},
		reviewer: reviewer{departures: map[peer.ID]departure{}},
	}
}

// Join says that the node has got into its cluster, or has founded it.
func (r *Replica) Join(now time.Time) {
	r.treeStale, r.whole = true, r.whole || len(r.members) == 0
	if r.self.notable {
		r.Record(now, Event{Kind: Joined})
	}
}

// Member takes a report of the failure detector, about this node or another. died is set
// if the member's process is known to have ended.
func (r *Replica) Member(now time.Time, m discovery.Member, died bool) {
	r.treeStale, r.reviewDue = true, true
	switch {
	case m.ID == r.self.id:
		r.self.state = m.State
	case m.State.Gone():
		r.noteDeparture(now, memberOf(m), died)
		delete(r.members, m.ID)
		// A child that has only failed may be back already, and would not know that it was dropped.
		if m.State == discovery.Left || died {
			delete(r.neighbours, m.ID)
		}
	default:
		if n := r.neighbours[m.ID]; n != nil {
			n.resend = min(n.resend, firstResend) // it may be in reach again
		}
		r.members[m.ID] = memberOf(m)
		delete(r.departures, m.ID)
	}
}

// Record adds an event of this node, or of a job that it is responsible for.
func (r *Replica) Record(now time.Time, e Event) {
	e.Node, e.Name, e.UnixMicro = r.self.id, r.self.name, now.UnixMicro()
	if e.Kind == Failed {
		e.Round = r.round(e.Node)
	}
	switch e = e.cleaned(); {
	case !e.valid():
		return
	case e.Job.Detached && e.Kind.EndsJob():
		r.correctEnd(now, e)
	default:
		r.add(now, Dated{e, now})
	}
	r.WantCopy(now.Add(copyAfter))
}

// Cancel records the end of a job in the name of its driver, which cannot be reached.
func (r *Replica) Cancel(now time.Time, job, cause string) {
	if start := r.log.byKey[key{kind: JobStarted, job: job}]; start != nil {
		e := start.Job.Canceled(cause)
		e.Node, e.Name, e.UnixMicro = start.Node, start.Name, now.UnixMicro()
		r.add(now, Dated{e.cleaned(), now})
	}
}

// add returns the event's entry if it is news.
func (r *Replica) add(now time.Time, d Dated) *entry {
	added, pushedOut := r.log.add(d)
	r.reviewDue = r.reviewDue || added != nil
	if e := pushedOut; e != nil && e.Node == r.self.id && e.Kind.ofJob() && !r.log.has(endKey(e.Job.ID)) &&
		!e.Kind.EndsJob() && e.keptSince().Before(now) {
		renewed := e.Dated
		renewed.Renewed = now.Sub(e.Time)
		r.add(now, renewed)
	}
	return added
}

// WantCopy has the node keep a copy of the whole history from a time on, at the latest.
func (r *Replica) WantCopy(from time.Time) {
	if r.copyFrom.IsZero() || from.Before(r.copyFrom) {
		r.copyFrom, r.treeStale = from, true
	}
}

func (r *Replica) wantsCopy(now time.Time) bool {
	return !r.copyFrom.IsZero() && !now.Before(r.copyFrom)
}

// Whole reports whether the node's copy has been filled.
func (r *Replica) Whole() bool { return r.whole }

// Flushed reports whether all that the node has is with its parent too, or there is nobody
// to be its parent. It holds only right after a step.
func (r *Replica) Flushed() bool {
	if n := r.neighbours[r.parent]; n != nil {
		return !n.lacks(r.log)
	}
	for _, m := range r.members {
		if m.state == discovery.Suspect && m.notable && r.log.last > 0 {
			return false // it may be back in a moment
		}
	}
	return true
}

// Events returns the node's copy, in order of time.
func (r *Replica) Events() []Dated { return r.log.events() }

// Outgoing is a message to send. It may be lost, delayed or repeated.
type Outgoing struct {
	To      peer.ID
	Message Message
}

// Step returns the messages to send, and when the next step is due. That is zero for never.
func (r *Replica) Step(now time.Time) (out []Outgoing, due time.Time) {
	next := alarm{now: now}
	if r.treeStale {
		r.placeInTree(now)
	}
	if !r.copyFrom.IsZero() && next.passed(r.copyFrom) && !r.whole && next.passed(r.copyFrom.Add(FillTimeout)) {
		r.whole = true
	}
	r.review(&next)
	out, r.acks = r.acks, nil
	for _, id := range slices.SortedFunc(maps.Keys(r.neighbours), peer.ID.Compare) {
		if n := r.neighbours[id]; id != r.parent && next.passed(n.childUntil) {
			delete(r.neighbours, id)
		} else if push := r.pushTo(&next, n, id == r.parent); push != nil {
			out = append(out, Outgoing{id, Message{Push: push}})
		}
	}
	return out, next.at
}

// alarm finds the earliest of the times that a step waits for.
type alarm struct{ now, at time.Time }

// passed reports whether t has come. If not, the next step is due by then.
func (a *alarm) passed(t time.Time) bool {
	if t.After(a.now) && (a.at.IsZero() || t.Before(a.at)) {
		a.at = t
	}
	return !t.After(a.now)
}
