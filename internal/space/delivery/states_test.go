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
	by    *simProcess
	ids   interval.Set
	state uint64 // its serial, or 0 for a message
	loss  bool
}

func (w *world) sawState(p *simProcess, serial uint64, d Delivery) {
	i := slices.IndexFunc(w.moves, func(m move) bool { return m.serial == serial })
	if ids := w.moves[i].ids; !slices.Equal(ids, d.Whole) || !ids.Covers(d.Moved) || !p.Held().Covers(d.Moved) {
		w.t.Fatalf("the state of %v came with %v of %v, to a process that holds %v", ids, d.Moved, d.Whole, p.Held())
	}
	w.diary = append(w.diary, sight{by: p, ids: d.Moved, state: serial})
	clear(d.Data) // it is the app's
}

// checkStates demands that each ID of a transfer that succeeded had its state
// once, and before any message or newer state, or that an app was told of a loss.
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
	var read, overtaken, told, again bool
	for _, s := range w.diary[m.since:] {
		// What a process has read dies with it, if no other knows that it had the ID.
		lasts := !s.by.failed && !w.severed
		switch {
		case !s.ids.Contains(id):
		case s.loss:
			told = true
		case s.state == m.serial:
			if lasts && (again || overtaken) {
				w.t.Fatalf("ID %d got state %d twice (%t), or too late (%t)", id, m.serial, again, overtaken)
			}
			read, again = true, again || lasts
		case s.state == 0 || s.state > m.serial:
			overtaken = overtaken || lasts && !w.replaced // the other side may have used the ID
		}
	}
	if !read && (!told || w.crashes == 0 && !w.replaced) {
		w.t.Fatalf("ID %d never got state %d; an app was told: %t", id, m.serial, told)
	}
}

// sawEnd notes what the app learns when its process ends with an error.
func (w *world) sawEnd(p *simProcess, err error) {
	p.failed = errors.Is(err, ErrEvicted)
	w.diary = append(w.diary, sight{by: p, ids: ownership.Claimable, loss: true})
}

// TestChurnAcrossAKeeper has all processes leave, and their keeper give way to
// a space that was founded apart.
func TestChurnAcrossAKeeper(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			w.churn(600, nil)
			kept := w.leaveToAKeeper()
			for s := range w.sent {
				if s.to >= worldIDs { // its process has gone
					delete(w.sent, s)
				}
			}
			founder := w.add()
			founder.Process = Found(ownership.Member{Endpoint: founder.at}, w.limits, w.sender(founder))
			keeper := w.join(founder)
			keeper.isKeeper, keeper.kept = true, kept
			if w.replaced = seed%2 == 0; !w.replaced { // no state can be too late
				w.settle()
			}
			w.churn(600, nil)
			w.finish()
		})
	}
}

func (w *world) leaveToAKeeper() *Kept {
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
	keeper := w.join(w.procs[i])
	keeper.isKeeper = true
	w.settle()
	keeper.Dissolve()
	w.step(keeper)
	return keeper.Kept()
}

func TestKeeperThatFailsIsReported(t *testing.T) {
	w := newWorld(t, 1)
	p := w.procs[0]
	keeper := w.join(p)
	keeper.isKeeper = true
	for keeper.Process == nil {
		w.deliver()
	}
	w.crash(keeper)
	w.settle()
	if len(p.events) != 1 || p.events[0].Kind != Undelivered {
		t.Fatalf("the process saw %+v", p.events)
	}
}
