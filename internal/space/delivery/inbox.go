package delivery

import (
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
)

const (
	// scanned is how many of the oldest messages a receive looks at before it turns to an index.
	scanned = 8
	// inlineBytes is the most label and data that a message has within itself.
	inlineBytes = 96
	// maxSpare is how many messages are kept to be used again: those of about two chunks.
	maxSpare = 2048
	// manyIDs stands for the destinations of a multicast in an index.
	manyIDs = math.MaxUint64
)

// inbox holds the copies of unread messages. Its size is bounded by the senders' credit.
//
// Most receives take the oldest, so messages are only queued as they arrive. A receive that
// chooses has them indexed by the fields that it chooses by. A message that goes stays in
// these queues as a stale entry, until those outnumber the rest.
type inbox struct {
	arrivals buffer.Queue[entry]
	indexes  map[fields]*index
	serial   uint64 // the serial of the latest message
	count    int
	removed  int // since the last sweep
	spare    []*incoming
}

// incoming is a message in the inbox. Its ids are those that have yet to read it, and may be changed in place.
type incoming struct {
	message
	serial    uint64 // by arrival; 0 once it is out of the inbox
	multicast bool   // whether it came for several IDs
	inline    bool   // whether its label and data lie in room
	// sender has the message in its care. It is nil for the state of a
	// transfer, which has state set instead.
	sender *peer
	state  *state

	span [1]interval.Span // room for ids
	room [inlineBytes]byte
}

// entry is a message's place in a queue. It is stale once the message has gone, even if its memory is used again.
type entry struct {
	*incoming
	as uint64 // the message's serial when it was queued
}

func (e entry) stale() bool { return e.serial != e.as }

// fields says what an index goes by. The other fields of its keys are 0.
type fields struct{ tag, from, to bool }

type key struct{ tag, from, to uint64 }

type index struct {
	queues map[key][]entry
	upTo   uint64 // the serial of the latest message that it has
}

// newIncoming returns a spare message, or a new one. The caller must set the fields of a plain message.
func (in *inbox) newIncoming() *incoming {
	last := len(in.spare) - 1
	if last < 0 {
		return new(incoming)
	}
	l := in.spare[last]
	in.spare = in.spare[:last]
	return l
}

// recycle keeps a message that has been read as a spare. It must not be a multicast or a state.
func (in *inbox) recycle(l *incoming) {
	if !l.inline {
		l.label, l.data = nil, nil
	}
	if len(in.spare) < maxSpare {
		in.spare = append(in.spare, l)
	}
}

func (p *Process) enqueue(l *incoming) {
	in := &p.inbox
	in.serial++
	in.count++
	l.serial = in.serial
	in.arrivals.Push(entry{l, l.serial})
	p.news.Mail = true
}

// all yields the messages, oldest first. The loop may remove them.
func (in *inbox) all(yield func(*incoming) bool) {
	for _, e := range slices.Clone(in.arrivals.Items()) {
		if !e.stale() && !yield(e.incoming) {
			return
		}
	}
}

// removeIDs takes ids off a message, and the message out once it has none left.
func (in *inbox) removeIDs(l *incoming, ids interval.Set) {
	if ids.Covers(l.ids) {
		in.remove(l)
		l.message, l.state = message{}, nil // a stale entry must not keep the data
	} else {
		l.ids = l.ids.Subtract(ids)
	}
}

func (in *inbox) remove(l *incoming) {
	l.serial = 0
	in.count--
	for in.arrivals.Len() > 0 && in.arrivals.Items()[0].stale() {
		in.arrivals.Pop()
	}
	if in.indexes == nil && in.arrivals.Len() == in.count {
		return
	}
	if in.removed++; in.removed > in.count {
		in.indexes, in.removed = nil, 0
		for range in.arrivals.Len() {
			if e := in.arrivals.Pop(); !e.stale() {
				in.arrivals.Push(e)
			}
		}
	}
}

// index returns the index by some fields, up to date.
func (in *inbox) index(by fields) *index {
	x := in.indexes[by]
	if x == nil {
		if in.indexes == nil {
			in.indexes = map[fields]*index{}
		}
		x = &index{queues: map[key][]entry{}}
		in.indexes[by] = x
	}
	entries := in.arrivals.Items()
	first := len(entries)
	for first > 0 && entries[first-1].as > x.upTo {
		first--
	}
	for _, e := range entries[first:] {
		if !e.stale() {
			k := by.key(e.incoming)
			x.queues[k] = append(x.queues[k], e)
		}
	}
	x.upTo = in.serial
	return x
}

func (by fields) key(l *incoming) (k key) {
	if by.tag {
		k.tag = uint64(l.tag)
	}
	if by.from {
		k.from = l.from
	}
	if by.to && isOne(l.ids) {
		k.to = l.ids[0].Lo
	} else if by.to {
		k.to = manyIDs
	}
	return k
}

// candidates calls visit with queues that together have every message that matches, in no order.
func (in *inbox) candidates(m *Match, visit func([]entry)) {
	x := in.index(fields{m.Tags != nil, m.From != nil, m.To != nil})
	look := func(k key) {
		q, found := x.queues[k]
		switch i := slices.IndexFunc(q, func(e entry) bool { return !e.stale() }); {
		case !found:
		case i < 0:
			delete(x.queues, k)
		default:
			x.queues[k] = q[i:]
			visit(q[i:])
		}
	}
	tags, from, to := m.Tags, m.From, m.To
	if tags == nil {
		tags = []int{0}
	}
	if from == nil {
		from = interval.Set{only(0)}
	}
	if to == nil {
		to = interval.Set{only(0)}
	}
	// It goes through the keys that match, or through those that there are if they are fewer.
	if float64(len(tags))*float64(from.Len())*float64(to.Len()) > float64(len(x.queues)) {
		for k := range x.queues {
			if slices.Contains(tags, int(k.tag)) && from.Contains(k.from) && (to.Contains(k.to) || k.to == manyIDs) {
				look(k)
			}
		}
		return
	}
	for _, tag := range tags {
		for sender := range from.All {
			for id := range to.All {
				look(key{uint64(tag), sender, id})
			}
			look(key{uint64(tag), sender, manyIDs})
		}
	}
}

// dropMail drops the copies for IDs that this process has lost.
func (p *Process) dropMail(ids interval.Set) {
	p.inbox.candidates(&Match{To: ids}, func(q []entry) {
		for _, e := range q {
			if !e.stale() {
				p.inbox.removeIDs(e.incoming, ids)
			}
		}
	})
}
