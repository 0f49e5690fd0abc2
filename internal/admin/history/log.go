package history

import (
	"cmp"
	"slices"
	"time"
)

// MaxEvents bounds the events of nodes that the history has, and apart from them those of
// jobs. So nodes that come and go cannot push the jobs out.
const MaxEvents = 2000

// log is one node's copy of the history. It has one account of each event.
type log struct {
	// entries is in the order of arrival, and last is the position of the latest.
	entries []*entry
	last    uint64

	byKey         map[key]*entry
	byFingerprint map[fingerprint]*entry
	// ofNodes and ofJobs are in the order in which they are pushed out.
	ofNodes, ofJobs []*entry
}

type entry struct {
	Dated
	fingerprint fingerprint
	position    uint64 // from 1
}

func (e *entry) keptSince() time.Time { return e.Time.Add(e.Renewed) }

func newLog() *log {
	return &log{byKey: map[key]*entry{}, byFingerprint: map[fingerprint]*entry{}}
}

// add returns the event's entry, or nil if the log has this account of it or a better one.
// pushedOut is the entry that had to make room, which may be the new one.
func (l *log) add(d Dated) (added, pushedOut *entry) {
	if old := l.byKey[d.key()]; old != nil {
		if !d.replaces(old.Event) {
			return nil, nil
		}
		l.remove(old)
	}
	l.last++
	added = &entry{d, d.fingerprint(), l.last}
	l.entries, l.byKey[d.key()], l.byFingerprint[added.fingerprint] = append(l.entries, added), added, added

	queue := l.queueOf(added)
	i, _ := slices.BinarySearchFunc(*queue, added, func(a, b *entry) int {
		return cmp.Or(a.keptSince().Compare(b.keptSince()), cmp.Compare(a.position, b.position))
	})
	if *queue = slices.Insert(*queue, i, added); len(*queue) > MaxEvents {
		pushedOut = (*queue)[0]
		l.remove(pushedOut)
	}
	return added, pushedOut
}

func (l *log) queueOf(e *entry) *[]*entry {
	if e.Kind.ofJob() {
		return &l.ofJobs
	}
	return &l.ofNodes
}

func (l *log) remove(e *entry) {
	for _, list := range []*[]*entry{&l.entries, l.queueOf(e)} {
		i := slices.Index(*list, e)
		*list = slices.Delete(*list, i, i+1)
	}
	delete(l.byKey, e.key())
	delete(l.byFingerprint, e.fingerprint)
}

// after returns the entries beyond a position. The slice is shared.
func (l *log) after(position uint64) []*entry {
	i, found := slices.BinarySearchFunc(l.entries, position, func(e *entry, p uint64) int { return cmp.Compare(e.position, p) })
	if found {
		i++
	}
	return l.entries[i:]
}

// has reports whether the log has an event that has not been withdrawn.
func (l *log) has(k key) bool {
	e := l.byKey[k]
	return e != nil && !e.withdrawn()
}

// stands reports whether an event is to be shown. A node's return falls with its failure,
// which one root may withdraw while another records the return.
func (l *log) stands(e Event) bool {
	if e.Kind == Returned {
		failure := l.byKey[key{kind: Failed, node: e.Node, round: e.Round}]
		return failure == nil || !failure.withdrawn()
	}
	return !e.withdrawn()
}

// events returns those that stand, in order of time.
func (l *log) events() (events []Dated) {
	for _, e := range l.entries {
		if l.stands(e.Event) {
			events = append(events, e.Dated)
		}
	}
	sortByTime(events)
	return events
}
