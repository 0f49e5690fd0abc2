package routing

import "github.com/phx-grid/phx/routing/internal/spin"

// pumpBytes bounds what a sender writes before it leaves the rest to the link's writer.
const pumpBytes = 3 << 20

// Pump lets a sender write its own large message to a direct link, once it has let go of its
// locks. It then finds the bytes still in its cache, and wakes no thread. The zero Pump is ready.
type Pump struct {
	// Armed makes the [Outlet] that has this pump leave its next large message for Run to write.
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
// spinning for. The caller holds no lock that a handler takes. It reports whether there was anything.
func (p Pump) Run() (ran bool) {
	w := p.writer
	if w == nil {
		return false
	}
	done := w.pumps.Add(1) == 1 && p.overlay.pump(w) // one pump is enough for a link
	w.pumps.Add(-1)
	if _, more := w.position(); more || !done { // an acknowledgement may have counted on this pump
		w.wake.raise()
	}
	return true
}

// pump reports whether it has written all.
func (o *Overlay) pump(w *writer) (done bool) {
	sent, more := w.position()
	write := func() spin.Outcome {
		done = !o.tryWrite(w, true)
		o.Poll(1) // or the acknowledgements would wake the link's reader
		before := sent
		if sent, more = w.position(); sent != before || !more {
			return spin.Done
		}
		return spin.Nothing
	}
	for goal := sent + pumpBytes; more && sent < goal; w.streaming.GiveWay() {
		if write() == spin.Nothing && !w.spinner.Until(write) {
			return false
		}
	}
	return done
}

// position returns how much of the flow to the neighbour has been written, and whether there is more.
func (w *writer) position() (sent uint64, more bool) {
	r := w.own.Load()
	if r == nil {
		return 0, false
	}
	r.sending.Lock()
	defer r.sending.Unlock()
	return r.out.Sent(), r.out.Unsent() > 0
}
