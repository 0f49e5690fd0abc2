package rank

import (
	"slices"

	"github.com/phx-grid/phx/routing/buffer"
)

// pattern is what a receive matches. from is a rank of the world, or [Any].
type pattern struct {
	context    uint64
	from, tag  int
	collective bool
}

func (p pattern) matches(m arrival) bool {
	return (p.from == Any || p.from == m.From) && p.context == m.Packet.context() &&
		p.collective == (m.Packet.call() != callRecv) && (p.tag == Any || p.tag == m.Packet.tag())
}

// arrival is a message and its sender.
type arrival struct {
	From   int
	Packet packet
	// owner, unless it is nil, is held for as long as the rank has the packet.
	owner *buffer.Shared `cell:"scratch"`
}

// queued is an arrival in an inbox. One that a request has claimed stays there until the rank
// sees it, so that a move finds all the messages that the log lacks.
type queued struct {
	arrival
	claimed    bool
	prev, next *queued
}

// inbox has the messages that a rank has not seen, in order of arrival. A receive from
// one rank looks only at that rank's.
type inbox struct {
	first, last *queued
	bySource    map[int][]*queued
	bytes       int64
	// posted has the requests that have claimed no message yet, the oldest first.
	posted []*Request
}

// add returns true if a request has claimed the message.
func (in *inbox) add(m arrival) (claimed bool) {
	q := &queued{arrival: m, prev: in.last}
	if in.last == nil {
		in.first = q
	} else {
		in.last.next = q
	}
	if in.bySource == nil {
		in.bySource = map[int][]*queued{}
	}
	in.last, in.bySource[m.From], in.bytes = q, append(in.bySource[m.From], q), in.bytes+int64(len(m.Packet))+entryBytes
	i := slices.IndexFunc(in.posted, func(r *Request) bool { return r.want.matches(m) })
	if i >= 0 {
		in.posted[i].claim, q.claimed = q, true
		in.posted = without(in.posted, i)
	}
	return q.claimed
}

// find returns the first message that matches and is not claimed, or nil.
func (in *inbox) find(want pattern) *queued {
	if in.first == nil {
		return nil
	} else if want.from != Any {
		for _, q := range in.bySource[want.from] {
			if !q.claimed && want.matches(q.arrival) {
				return q
			}
		}
		return nil
	}
	q := in.first
	for q != nil && (q.claimed || !want.matches(q.arrival)) {
		q = q.next
	}
	return q
}

// post has a request claim the first message that matches, now or when one comes.
func (in *inbox) post(r *Request) {
	if r.claim = in.find(r.want); r.claim != nil {
		r.claim.claimed = true
	} else {
		in.posted = append(in.posted, r)
	}
}

func (in *inbox) remove(q *queued) arrival {
	if q.prev == nil {
		in.first = q.next
	} else {
		q.prev.next = q.next
	}
	if q.next == nil {
		in.last = q.prev
	} else {
		q.next.prev = q.prev
	}
	if others := in.bySource[q.From]; len(others) == 1 {
		delete(in.bySource, q.From)
	} else {
		in.bySource[q.From] = without(others, slices.Index(others, q))
	}
	in.bytes -= int64(len(q.Packet)) + entryBytes
	return q.arrival
}

func (in *inbox) all() (messages []arrival) {
	for q := in.first; q != nil; q = q.next {
		messages = append(messages, q.arrival)
	}
	return messages
}

// without takes constant time for the first element, which is the usual one.
func without[T any](s []*T, i int) []*T {
	if i > 0 {
		return slices.Delete(s, i, i+1)
	}
	s[0] = nil
	return s[1:]
}
