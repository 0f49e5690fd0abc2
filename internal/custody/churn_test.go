package custody

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/ledger"
)

var seeds = flag.Uint64("seeds", 100, "how many seeds each random test runs")

// TestChurn holds the promises against random sends, claims, transfers, joins
// and leaves, with frames delayed at will.
func TestChurn(t *testing.T) { churn(t, false) }

// TestChurnWithCrashes allows gaps, but still no repeat, swap, second holder
// or hang, also when the registrar dies.
func TestChurnWithCrashes(t *testing.T) { churn(t, true) }

func churn(t *testing.T, crashes bool) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			for range 1500 {
				if w.rng.IntN(4) > 0 {
					w.deliver()
				} else {
					w.act(crashes)
				}
				w.checkOneHolder()
			}
			w.finish()
		})
	}
}

func (w *world) act(crashes bool) {
	procs := w.usable()
	if len(procs) == 0 {
		return
	}
	p, other := pick(w.rng, procs), pick(w.rng, procs)
	someStay := slices.ContainsFunc(procs, func(q *simProcess) bool { return q != p && q.exit.phase == open })
	switch n := w.rng.IntN(100); {
	case n < 30:
		id := w.rng.Uint64N(worldIDs)
		w.send(p, interval.Range(id, id+1))
	case n < 40:
		w.send(p, w.someIDs())
	case n < 43:
		w.send(p, interval.Range(other.Self(), other.Self()+1))
	case n < 55:
		w.recv(p, Match{})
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
		p.CallOff(p.transfers[len(p.transfers)-1], context.Canceled)
	case n < 90:
		p.SendReceipts()
	case n < 91:
		p.Flush()
	case n < 95 && len(procs) < 6:
		w.join(p)
	case n == 95 && someStay:
		p.Announce()
	case n < 99 && someStay:
		p.Close()
	case someStay && crashes:
		if w.rng.IntN(2) == 0 && len(procs) > 2 {
			p = procs[0]
		}
		// A joiner that only the dead have heard of may be left on a side of
		// its own, and the promises hold within each side.
		if w.allAcquainted() {
			w.crash(p)
		}
		return
	}
	w.step(p)
}

// allAcquainted reports whether every process has heard of every admission.
func (w *world) allAcquainted() bool {
	newest, slowest := uint64(0), ^uint64(0)
	for _, p := range w.procs {
		switch {
		case p.dead:
		case p.Process == nil:
			return false
		default:
			newest, slowest = max(newest, p.Self()), min(slowest, ledger.Base+p.Table().Index())
		}
	}
	return newest <= slowest
}

func (w *world) transfer(giver, taker *simProcess) {
	ids := w.someIDs().Intersect(giver.Held())
	if ids.Empty() || !giver.Knows(taker.Self()) {
		return
	}
	if t, err := giver.Transfer(ids, taker.Self(), 1, w.label()); err == nil {
		w.states[w.serial] = ids
		giver.transfers = append(giver.transfers, t)
	}
}

// finish lets the network catch up, and demands that everything completes.
func (w *world) finish() {
	t := w.t
	w.drain()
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
	for s, unread := range w.sent {
		if len(unread) > 0 && w.crashes == 0 && (s.to < worldIDs || s.to == last.Self()) {
			t.Fatalf("stream %v lost messages %v", s, unread)
		}
	}
	if o := last.outbox; o.bytes != 0 || o.waiting != 0 || len(o.accounts) != 0 || last.handoff.bytes != 0 {
		t.Fatalf("with all read, the process still accounts for %+v and %d bytes of state", o, last.handoff.bytes)
	}
}

// checkNothingWaits demands that, once all is read, only the messages for IDs
// that nobody holds are left.
func (w *world) checkNothingWaits() {
	for _, p := range w.usable() {
		for pc := range p.outbox.parcels.all {
			if held := p.Table().Holdings(pc.ids); len(held) > 0 {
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
