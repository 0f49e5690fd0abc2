package engine

import "github.com/phx-grid/phx/routing"

// maxPolls is how often a handler polls the links for its next message. That takes a few microseconds
// in shared memory, and counts as the cell's own time.
const maxPolls = 256

// Enter is part of [cellexec.Runner].
func (w *worker) Enter(f func(recalled bool) (more bool)) {
	net, polls := w.engine.cfg.Net, 0
	for {
		w.mu.Lock()
		w.pump.Armed = true
		more, pump, frames := f(w.lease.Recalled()), w.pump, w.frames.Load()
		if w.pump = (routing.Pump{}); polls > 0 {
			w.briefWaits++
		}
		w.dispatch()
		w.mu.Unlock()
		if pump.Run() {
			w.yieldLinks()
		}
		if !more {
			return
		}
		net.Wait(func() bool { polls++; return polls > maxPolls || w.frames.Load() != frames }, func() {})
		if polls > maxPolls || w.frames.Load() == frames {
			return
		}
	}
}

// Poll is part of [cellexec.Runner].
func (w *worker) Poll() {
	net := w.engine.cfg.Net
	for polls := 0; polls < maxPolls && net.Poll(1); polls++ {
	}
	w.yieldLinks()
}

// yieldLinks follows a handler's poll. During a long handler, the links' own readers must fetch the other cores' messages.
func (w *worker) yieldLinks() {
	if w.engine.cfg.Workers == 1 {
		return
	}
	w.mu.Lock()
	brief := w.state.Brief()
	if w.mu.Unlock(); !brief {
		w.engine.cfg.Net.Yield()
	}
}
