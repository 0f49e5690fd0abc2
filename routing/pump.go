package routing

import "github.com/phx-grid/phx/routing/internal/spin"

// pumpBytes bounds what a sender writes before it leaves the rest to the link's writer.
const pumpBytes = 3 << 20

// Pump is the writing that [Outlet.Queue] has left to its caller, who must soon call
// one of its methods. The zero Pump has nothing to do.
//
// A sender that writes its own large message finds the bytes still in its cache, and wakes no thread.
type Pump struct {
	overlay *Overlay
	link    *neighbour
}

// Leave leaves the writing to the link's writer.
func (p Pump) Leave() {
	if p.link != nil {
		p.link.wake.raise()
	}
}

// Run writes. It waits for room only as long as that is worth spinning for. The caller
// holds no lock that a handler takes.
func (p Pump) Run() {
	if p.link == nil {
		return
	}
	w := &p.link.writer
	done := w.pumps.Add(1) == 1 && p.overlay.pump(w) // one pump is enough for a link
	if w.pumps.Add(-1); !done || w.unsent() > 0 {    // an acknowledgement may have counted on this pump
		p.Leave()
	}
}

// pump reports whether it has written all.
func (o *Overlay) pump(w *writer) (done bool) {
	unsent := w.unsent()
	write := func() spin.Outcome {
		done = !o.tryWrite(w, true)
		o.pollOnce() // or the acknowledgements would wake the link's reader
		before := unsent
		if unsent = w.unsent(); unsent != before {
			return spin.Done
		}
		return spin.Nothing
	}
	for goal := max(0, unsent-pumpBytes); unsent > goal; w.streaming.GiveWay() {
		if write() == spin.Nothing && !w.spinner.Until(write) {
			return false
		}
	}
	return done
}

// unsent returns how much of the flow to the neighbour has not been written.
func (w *writer) unsent() int {
	r := w.own.Load()
	if r == nil {
		return 0
	}
	r.sending.Lock()
	defer r.sending.Unlock()
	return r.out.Unsent()
}
