package delivery

import (
	"cmp"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
)

var everyID = interval.Range(0, math.MaxUint64)

// byID is a set of messages that can be searched by destination, so that a change to a
// few IDs does not cost a look at every message. Only the multicasts are all looked at.
type byID struct {
	single     interval.Map[*[]*outgoing]
	multicasts []*outgoing
	count      int
}

func (x *byID) add(out *outgoing) {
	if x.count++; !isOne(out.ids) {
		x.multicasts = append(x.multicasts, out)
	} else if list, _ := x.single.At(out.ids[0].Lo); list != nil {
		*list = append(*list, out)
	} else {
		x.single.Put(out.ids, &[]*outgoing{out})
	}
}

// find returns the messages for any of ids, in the order of their numbers.
func (x *byID) find(ids interval.Set) (found []*outgoing) {
	for _, list := range x.single.Within(ids) {
		found = append(found, *list...)
	}
	for _, out := range x.multicasts {
		if ids.Overlaps(out.ids) {
			found = append(found, out)
		}
	}
	slices.SortStableFunc(found, byNumber)
	return found
}

func byNumber(a, b *outgoing) int { return cmp.Compare(a.no, b.no) }

// take is find, and removes what it returns.
func (x *byID) take(ids interval.Set) []*outgoing {
	found := x.find(ids)
	if x.count -= len(found); x.count == 0 {
		*x = byID{}
	} else if len(found) > 0 {
		x.single.Put(ids, nil)
		x.multicasts = slices.DeleteFunc(x.multicasts, func(out *outgoing) bool { return ids.Overlaps(out.ids) })
	}
	return found
}

// waitlist is the messages that cannot be sent yet: nobody holds their ID, a fence for it is
// unanswered, or its holder has a backlog. The number of such a message is its turn.
type waitlist struct {
	messages byID
	// front and back count the turns that were given out before and after firstTurn.
	front, back uint64
	// due is the IDs whose messages may have become free to go. Those for any other ID are not.
	due interval.Map[bool]
	// byFlushes counts the messages by their [outgoing.flushes].
	byFlushes map[uint64]int
}

const firstTurn = 1 << 63

// add has a message wait for the turn that it has.
func (w *waitlist) add(out *outgoing) {
	w.messages.add(out)
	w.byFlushes[out.flushes]++
}

// addFirst has messages that were sent wait again, ahead of all others.
func (w *waitlist) addFirst(messages []*outgoing) {
	for _, out := range slices.Backward(messages) {
		w.front++
		out.no = firstTurn - w.front
		w.add(out)
	}
}

func (w *waitlist) nextTurn() uint64 {
	w.back++
	return firstTurn + w.back
}

// take removes the messages for any of ids, and returns them in turn.
func (w *waitlist) take(ids interval.Set) []*outgoing {
	taken := w.messages.take(ids)
	for _, out := range taken {
		if w.byFlushes[out.flushes]--; w.byFlushes[out.flushes] == 0 {
			delete(w.byFlushes, out.flushes)
		}
	}
	return taken
}

// all returns the messages in turn.
func (w *waitlist) all() []*outgoing { return w.messages.find(everyID) }

// review has the next dispatch look at the messages for ids.
func (o *outbox) review(ids interval.Set) {
	o.waiting.due.Put(ids, true)
	o.stale = true
}

// hold takes a message into the process's care, and leaves it to the next dispatch.
func (p *Process) hold(m message) {
	p.outbox.waiting.add(p.keep(m))
	p.outbox.review(m.ids)
}

// dispatch sends the waiting messages that can go, and reports whether it looked.
func (p *Process) dispatch() bool {
	o := &p.outbox
	if !o.stale {
		return false
	}
	o.stale = false
	ids := o.waiting.due.Among(everyID)
	if p.exit.phase == handingOff { // whether any is stranded is worked out anew
		ids, p.exit.stranded = everyID, false
	}
	o.waiting.due.Put(everyID, false)
	r, due := router{paced: true}, o.waiting.take(ids)
	for _, out := range due {
		p.route(out, &r)
	}
	p.report(r.lost)
	o.reviewFlushes()
	p.news.Room = p.news.Room || len(due) > 0
	return true
}
