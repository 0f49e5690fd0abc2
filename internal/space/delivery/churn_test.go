package delivery

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

var seeds = flag.Uint64("seeds", 100, "how many seeds each random test runs")

// TestChurn holds the promises against random sends, claims, transfers, joins
// and leaves, with frames delayed at will.
func TestChurn(t *testing.T) { churn(t, nil) }

// TestChurnWithCrashes allows gaps, but still no repeat, swap, second holder
// or hang, also when the leader dies.
func TestChurnWithCrashes(t *testing.T) { churn(t, (*world).crashOne) }

// TestChurnWithSplits loses frames between processes that live on. The promises
// hold within each side, and in the end no side counts another's processes.
func TestChurnWithSplits(t *testing.T) { churn(t, (*world).split) }

// fault is something that befalls a process.
type fault func(*world, *simProcess)

func (w *world) crashOne(p *simProcess) {
	if procs := w.usable(); w.rng.IntN(2) == 0 && len(procs) > 2 {
		p = procs[0] // the leader, as a rule
	}
	w.crash(p)
}

func (w *world) split(p *simProcess) {
	for _, other := range w.usable() {
		if other != p && w.rng.IntN(2) == 0 {
			w.sever(p, other)
		}
	}
}

func churn(t *testing.T, befall fault) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			w.churn(1500, befall)
			w.finish()
		})
	}
}

func (w *world) churn(steps int, befall fault) {
	for range steps {
		if w.rng.IntN(4) > 0 {
			w.deliver()
		} else {
			w.act(befall)
		}
		w.checkOneHolder()
	}
}

func (w *world) act(befall fault) {
	procs := w.usable()
	if len(procs) == 0 {
		return
	}
	p, other := pick(w.rng, procs), pick(w.rng, procs)
	someStay := slices.ContainsFunc(procs, func(q *simProcess) bool { return q != p && q.exit.phase == open })
	switch n := w.rng.IntN(100); {
	case n < 30:
		if n < 15 { // or else the same again, by the track if that still holds
			p.lastID = w.rng.Uint64N(worldIDs)
		}
		w.send(p, interval.Range(p.lastID, p.lastID+1))
	case n < 40:
		w.send(p, w.someIDs())
	case n < 43:
		if w.crashes == 0 || p.counts(other) { // another side's address may never be given out here
			w.send(p, interval.Range(other.Self(), other.Self()+1))
		}
	case n < 52:
		w.recv(p, Match{})
	case n < 55:
		w.recv(p, Match{Tags: []int{2}}) // a state, perhaps out of turn
	case n < 60:
		w.recv(p, Match{Tags: []int{0}, To: w.someIDs()})
	case n < 70:
		if call, retract := p.Assume(w.someIDs()); !call.Done && n == 60 {
			retract()
		}
	case n < 77:
		_, _ = p.Release(w.someIDs().Intersect(p.Held())) // they are held
	case n < 85:
		w.transfer(p, other)
	case n < 87 && len(p.transfers) > 0:
		p.CancelTransfer(p.transfers[len(p.transfers)-1], context.Canceled)
	case n < 90:
		p.SendReceipts()
	case n < 91:
		p.Flush()
	case n < 95 && len(procs) < 6:
		w.join(p)
	case n == 95 && someStay:
		p.BeginLeave()
	case n < 99 && someStay:
		p.Close()
	case someStay && befall != nil:
		befall(w, p)
		return
	}
	w.step(p)
}

func (w *world) transfer(giver, taker *simProcess) {
	ids := w.someIDs().Intersect(giver.Held())
	if ids.Empty() || !giver.Knows(taker.Self()) {
		return
	}
	if t, err := giver.Transfer(ids, taker.Self(), 1+w.rng.IntN(2), w.label()); err == nil {
		w.moves = append(w.moves, move{t, w.serial, len(w.diary)})
		giver.transfers = append(giver.transfers, t)
	}
}

// finish lets the network catch up, and demands that everything completes.
func (w *world) finish() {
	t := w.t
	w.drain()
	w.merge()
	var last *simProcess
	for _, p := range w.usable() {
		if p.exit.phase == open {
			last = p
		}
	}
	if last == nil && w.crashes > 0 {
		return // the crashes took all that were to stay
	}
	w.checkNothingWaits()
	for _, p := range w.usable() {
		for _, tr := range p.transfers {
			if !tr.Done {
				t.Fatalf("the transfer of %v hangs", tr.ids)
			}
		}
		a, b := p.history(), last.history()
		if n := min(len(a), len(b)); !slices.Equal(a[len(a)-n:], b[len(b)-n:]) {
			t.Fatalf("two processes saw different events:\n%v\n%v", a, b)
		}
		if p != last {
			p.Close()
			w.step(p)
		}
	}
	w.settle()
	call, _ := last.Assume(interval.Range(0, worldIDs).Subtract(last.Held()))
	flushed := last.Flush()
	w.step(last)
	w.drain()
	if !call.Done || call.Err != nil || !flushed.Done {
		t.Fatalf("the last process's assume is %+v and its flush %+v", *call, *flushed)
	}
	for _, p := range w.procs {
		if p != last && !p.dead {
			t.Fatalf("process %d never got out", p.at.Port)
		}
	}
	w.checkStates()
	for s, unread := range w.sent {
		if len(unread) > 0 && w.crashes == 0 && (s.to < worldIDs || s.to == last.Self()) {
			t.Fatalf("stream %v lost messages %v", s, unread)
		}
	}
	if o := last.outbox; o.bytes != 0 || o.waiting != 0 || len(o.accounts) != 0 || last.handoff.bytes != 0 {
		t.Fatalf("with all read, the process still accounts for %+v and %d bytes of state", o, last.handoff.bytes)
	}
}

// merge dissolves all sides but the largest, as package splitbrain has them do. A
// joiner that only the dead had heard of can be a side of its own.
func (w *world) merge() {
	var leaders []*simProcess
	for _, p := range w.procs {
		if p.Process != nil && !p.dead && p.IsLeader() {
			leaders = append(leaders, p)
			p.CheckMembers()
			w.step(p)
		}
	}
	w.settle()
	slices.SortStableFunc(leaders, func(a, b *simProcess) int { return len(b.Processes()) - len(a.Processes()) })
	for i, p := range leaders {
		if !p.MembersChecked() || i > 0 && w.crashes == 0 {
			w.t.Fatalf("process %d leads side %d, and its roll is called: %v", p.at.Port, i, p.MembersChecked())
		}
		if i > 0 {
			p.Dissolve()
			w.step(p)
		}
	}
	if w.drain(); len(leaders) > 1 { // one may have left first, and has a successor
		w.merge()
	}
}

// checkNothingWaits demands that, once all is read, only the messages for IDs
// that nobody holds are left.
func (w *world) checkNothingWaits() {
	for _, p := range w.usable() {
		for pc := range p.outbox.parcels.all {
			if held := p.Table().ByHolder(pc.ids); len(held) > 0 {
				w.t.Fatalf("process %d still keeps a message for %v", p.at.Port, held)
			}
		}
	}
}

// drain delivers and reads until nothing is left.
func (w *world) drain() {
	for more := true; more; {
		w.settle()
		more = false
		for _, p := range w.usable() {
			for w.recv(p, Match{}) {
				more = true
			}
			p.SendReceipts()
			w.step(p)
		}
	}
	w.settle()
}
