package delivery

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

// The leader applies an entry before anybody else has it, and may die with it.
func TestStateIsNotReadBeforeItsLastOwnerKnows(t *testing.T) {
	id := interval.Range(0, 1)
	g, leader, other := pair(t, id)
	next := g.join(leader)
	g.settle()
	g.transferAll(leader, other, id, []byte("state"))
	if _, err := other.Release(id); err != nil {
		t.Fatal(err)
	}
	g.settle()
	for call, _ := leader.Assume(id); !call.Done; {
		g.deliver()
	}
	_, readByLeader := leader.Recv(Match{})
	g.queue = nil
	g.crash(leader)
	g.settle()
	next.Assume(id)
	g.settle()
	if _, readByNext := next.Recv(Match{}); readByLeader == readByNext {
		t.Fatalf("the leader has read the state: %t; the next holder has: %t", readByLeader, readByNext)
	}
}

// transferAll begins a transfer, and lets the network settle.
func (g *group) transferAll(giver, taker *testProcess, ids interval.Set, state []byte) {
	if _, err := giver.Transfer(ids, taker.Self(), 1, state); err != nil {
		g.t.Fatal(err)
	}
	g.settle()
}

func TestStatesOfLeaversAndOfAssumedIDsAreBounded(t *testing.T) {
	one, two := interval.Range(0, 1), interval.Range(1, 2)
	g, heir, leaver := pair(t, one.Union(two))
	giver := g.join(heir)
	g.settle()
	g.transferAll(heir, leaver, two, nil)
	g.transferAll(heir, giver, one, nil)
	giver.Recv(Match{})
	g.transferAll(giver, heir, one, make([]byte, g.limits.Total))
	leaver.Close()
	g.settle()
	call, _ := heir.Assume(two)
	g.settle()
	if ended, _ := leaver.Ended(); ended || !errors.Is(call.Err, errTooManyStates) {
		t.Fatalf("with a full heir, the leaver has ended: %t, and the heir's Assume is %+v", ended, *call)
	}
	heir.Recv(Match{})
	g.settle()
	heir.Assume(two)
	g.settle()
	if ended, err := leaver.Ended(); !ended || err != nil {
		t.Fatalf("the leaver has ended: %t, with %v", ended, err)
	}
	if d, _ := heir.Recv(Match{}); !slices.Equal(d.Moved, two) {
		t.Fatalf("the heir got %+v, want the leaver's state", d)
	}
}

// The app cannot read the states that fill the process before it has assumed their IDs.
func TestStoredStatesDoNotBlockTheAssumeOfTheirIDs(t *testing.T) {
	one, two := interval.Range(0, 1), interval.Range(1, 2)
	both := one.Union(two)
	g, full, other := pair(t, both)
	g.transferAll(full, other, both, nil)
	other.Recv(Match{})
	g.transferAll(other, full, two, nil)
	full.Recv(Match{})
	g.transferAll(full, other, two, nil)
	g.transferAll(other, full, one, make([]byte, g.limits.Total))
	_, err1 := full.Release(one)
	_, err2 := other.Release(two)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	g.settle()
	for _, step := range []struct {
		ids  interval.Set
		want error
	}{{two, errTooManyStates}, {both, nil}} {
		call, _ := full.Assume(step.ids)
		if g.settle(); !call.Done || !errors.Is(call.Err, step.want) {
			t.Fatalf("the Assume of %v is %+v, want %v", step.ids, *call, step.want)
		}
	}
}

func TestMailHolderThatFailsIsReported(t *testing.T) {
	g := newGroup(t)
	p := g.procs[0]
	holder := g.join(p)
	holder.isMailHolder = true
	for holder.Process == nil {
		g.deliver()
	}
	g.crash(holder)
	g.settle()
	if len(p.events) != 1 || p.events[0].Kind != Undelivered {
		t.Fatalf("the process saw %+v", p.events)
	}
}

// A set or a list that is copied for each call shows in the bytes that are allocated.
func TestCallsAllocateTheSameHoweverManyAreUnderWay(t *testing.T) {
	bytesForEach := func(calls uint64) uint64 {
		g, giver, taker := pair(t, interval.Range(0, 2*calls))
		taker.limits = DefaultLimits
		each := func(call func(id interval.Set) error) {
			for n := range calls {
				if err := call(interval.Set{only(n * 7919 % calls * 2)}); err != nil {
					t.Fatal(err)
				}
			}
			g.settle()
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		each(func(id interval.Set) error { _, err := giver.Transfer(id, taker.Self(), 1, nil); return err })
		each(func(id interval.Set) error { _, err := taker.Release(id); return err })
		each(func(id interval.Set) error { giver.Assume(id); return nil })
		each(func(id interval.Set) error {
			if d, _ := giver.Recv(Match{}); !slices.Equal(d.Moved, id) {
				return fmt.Errorf("got %+v, want the state of %v", d, id)
			}
			return nil
		})
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / calls
	}
	if few, many := bytesForEach(250), bytesForEach(4000); many > few*3/2 {
		t.Fatalf("an ID takes %d bytes among few calls, and %d among many", few, many)
	}
}

func TestStateComesBackAfterATransferThatFails(t *testing.T) {
	id := interval.Range(0, 1)
	g, first, second := pair(t, id)
	g.transferAll(first, second, id, []byte("state"))
	first.BeginLeave() // which second has yet to hear
	g.transferAll(second, first, id, []byte("refused"))
	if d, _ := second.Recv(Match{}); string(d.Data) != "state" || second.InboxBytes() != 0 {
		t.Fatalf("got %+v, and %d bytes are unread", d, second.InboxBytes())
	}
}
