package sim

import "time"

// event is an entry of the world's queue. Events of the same time run in the order
// in which they were scheduled.
type event struct {
	at     time.Duration
	serial int
	run    func()
}

func (e event) before(other event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

func (w *world) after(d time.Duration, run func()) {
	w.scheduled++
	w.events.ReplaceOrInsert(event{w.now + d, w.scheduled, run})
}

// pass lets time pass, and runs the events that fall due.
func (w *world) pass(d time.Duration) {
	end := w.now + d
	for e, ok := w.events.Min(); ok && e.at <= end; e, ok = w.events.Min() {
		w.events.DeleteMin()
		w.now = e.at
		e.run()
	}
	w.now = end
}
