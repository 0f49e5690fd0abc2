package delivery

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// move is a transfer, as the apps saw it.
type move struct {
	*Transfer
	serial uint64
	since  int // the length of the world's diary when it began
}

// sight is something that an app has read for some IDs, or was told of them.
type sight struct {
	ids   interval.Set
	state uint64 // its serial, or 0 for a message
	loss  bool
}

func (w *world) sawState(p *simProcess, serial uint64, d Delivery) {
	i := slices.IndexFunc(w.moves, func(m move) bool { return m.serial == serial })
	if ids := w.moves[i].ids; !slices.Equal(ids, d.Whole) || !ids.Covers(d.Moved) || !p.Held().Covers(d.Moved) {
		w.t.Fatalf("the state of %v came with %v of %v, to a process that holds %v", ids, d.Moved, d.Whole, p.Held())
	}
	for _, s := range w.diary {
		if s.state == serial && s.ids.Overlaps(d.Moved) && !w.forked {
			w.t.Fatalf("IDs %v got state %d twice", s.ids.Intersect(d.Moved), serial)
		}
	}
	w.diary = append(w.diary, sight{ids: d.Moved, state: serial})
	clear(d.Data) // it is the app's
}

// checkStates demands that each ID of a transfer that succeeded had its state
// before any message or newer state, or that an app was told of a loss.
func (w *world) checkStates() {
	for _, m := range w.moves {
		for id := range uint64(worldIDs) {
			if m.Done && m.Err == nil && m.ids.Contains(id) {
				w.checkState(m, id)
			}
		}
	}
}

func (w *world) checkState(m move, id uint64) {
	var read, overtaken, told bool
	for _, s := range w.diary[m.since:] {
		switch {
		case !s.ids.Contains(id):
		case s.loss:
			told = true
		case s.state == m.serial:
			if overtaken && !w.forked {
				w.t.Fatalf("ID %d got state %d too late", id, m.serial)
			}
			read = true
		case s.state == 0 || s.state > m.serial:
			overtaken = true
		}
	}
	if !read && (!told || w.crashes == 0 && !w.replaced) {
		w.t.Fatalf("ID %d never got state %d; an app was told: %t", id, m.serial, told)
	}
}

// sawEnd notes what the app learns when its process ends with an error.
func (w *world) sawEnd() {
	w.diary = append(w.diary, sight{ids: ownership.Claimable, loss: true})
}

// TestChurnAcrossAKeeper has all processes leave, and their mail holder give way to
// a space that was founded apart.
func TestChurnAcrossAMailHolder(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			w.churn(600, nil)
			kept := w.leaveToAMailHolder()
			for s := range w.sent {
				if s.to >= worldIDs { // its process has gone
					delete(w.sent, s)
				}
			}
			w.firstOfSide = uint64(len(w.procs))
			founder := w.add()
			founder.Process = Found(ownership.Member{Endpoint: founder.at}, w.limits, w.sender(founder))
			mailHolder := w.join(founder)
			mailHolder.isMailHolder, mailHolder.kept = true, kept
			if w.replaced = seed%2 == 0; !w.replaced { // no state can be too late
				w.settle()
			}
			w.churn(600, nil)
			w.finish()
		})
	}
}

func (w *world) leaveToAMailHolder() *HeldMail {
	w.settle()
	for _, p := range w.usable() {
		p.Close()
		w.step(p)
	}
	w.settle()
	i := slices.IndexFunc(w.procs, func(p *simProcess) bool { return !p.dead })
	if i < 0 {
		return nil
	}
	mailHolder := w.join(w.procs[i])
	mailHolder.isMailHolder = true
	w.settle()
	mailHolder.Dissolve()
	w.step(mailHolder)
	return mailHolder.HeldMail()
}

// The leader applies an entry before anybody else has it, and may die with it.
func TestStateIsNotReadBeforeItsLastOwnerKnows(t *testing.T) {
	id := interval.Range(0, 1)
	w, leader, other := pair(t, id)
	next := w.join(leader)
	w.settle()
	w.transferAll(leader, other, id, w.label())
	if _, err := other.Release(id); err != nil {
		t.Fatal(err)
	}
	w.settle()
	for call, _ := leader.Assume(id); !call.Done; {
		w.deliver()
	}
	_, readByLeader := leader.Recv(Match{})
	for _, c := range w.links {
		c.queue = nil
	}
	w.crash(leader)
	w.settle()
	next.Assume(id)
	w.settle()
	if _, readByNext := next.Recv(Match{}); readByLeader == readByNext {
		t.Fatalf("the leader has read the state: %t; the next holder has: %t", readByLeader, readByNext)
	}
}

// transferAll begins a transfer, and lets the network settle.
func (w *world) transferAll(giver, taker *simProcess, ids interval.Set, state []byte) {
	if _, err := giver.Transfer(ids, taker.Self(), 1, state); err != nil {
		w.t.Fatal(err)
	}
	w.settle()
}

func TestStatesOfLeaversAndOfAssumedIDsAreBounded(t *testing.T) {
	one, two := interval.Range(0, 1), interval.Range(1, 2)
	w, heir, leaver := pair(t, one.Union(two))
	giver := w.join(heir)
	w.settle()
	w.transferAll(heir, leaver, two, nil)
	w.transferAll(heir, giver, one, nil)
	giver.Recv(Match{})
	w.transferAll(giver, heir, one, make([]byte, w.limits.Total))
	leaver.Close()
	w.settle()
	call, _ := heir.Assume(two)
	w.settle()
	if ended, _ := leaver.Ended(); ended || !errors.Is(call.Err, errTooManyStates) {
		t.Fatalf("with a full heir, the leaver has ended: %t, and the heir's Assume is %+v", ended, *call)
	}
	heir.Recv(Match{})
	w.settle()
	heir.Assume(two)
	w.settle()
	if ended, err := leaver.Ended(); !ended || err != nil {
		t.Fatalf("the leaver has ended: %t, with %v", ended, err)
	}
	if d, _ := heir.Recv(Match{}); !slices.Equal(d.Moved, two) {
		t.Fatalf("the heir got %+v, want the leaver's state", d)
	}
}

func TestMailHolderThatFailsIsReported(t *testing.T) {
	w := newWorld(t, 1)
	p := w.procs[0]
	mailHolder := w.join(p)
	mailHolder.isMailHolder = true
	for mailHolder.Process == nil {
		w.deliver()
	}
	w.crash(mailHolder)
	w.settle()
	if len(p.events) != 1 || p.events[0].Kind != Undelivered {
		t.Fatalf("the process saw %+v", p.events)
	}
}
