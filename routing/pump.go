package routing

import "github.com/phx-grid/phx/routing/internal/spin"

// pumpBytes bounds what a sender writes before it leaves the rest to the link's writer.
const pumpBytes = 3 << 20

// Pump lets a sender write its own large message to a direct link, once it has let go of its
// locks. It then finds the bytes still in its cache, and wakes no thread. The zero Pump is ready.
type Pump struct {
	// Armed says that the next bulk through an [Outlet] with this pump is to be left to it.
	Armed   bool
	overlay *Overlay
	writer  *writer
}

func (p *Pump) take(o *Overlay, w *writer) bool {
	if p == nil || !p.Armed {
		return false
	}
	*p = Pump{overlay: o, writer: w}
	return true
}

// Run writes what has been left to the pump. It waits for room only as long as that is worth
// spinning for. The caller holds no lock that a handler takes.
func (p Pump) Run() {
	w := p.writer
	if w == nil {
		return
	}
	done := w.pumps.Add(1) == 1 && p.overlay.pump(w) // one pump is enough for a link
	if w.pumps.Add(-1); !done || w.unsent() > 0 {    // an acknowledgement may have counted on this pump
		w.wake.raise()
	}
}

// pump reports whether it has written all.
func (o *Overlay) pump(w *writer) (done bool) {
	unsent := w.unsent()
	write := func() spin.Outcome {
		done = !o.tryWrite(w, true)
		o.Poll(1) // or the acknowledgements would wake the link's reader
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
