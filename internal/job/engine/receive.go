package engine

import (
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

func (e *Engine) receive(from peer.ID, head, body []byte) {
	var f job.Frame
	switch err := f.Read(from, head, body); {
	case err != nil:
		e.cfg.Logger.Warn("bad frame for a job", "node", from.Short(), "error", err)
	case f.To == job.DriverPort:
		if d := e.driver(f.Job); d != nil && d.ctx.Err() == nil {
			d.receive(f)
		} else {
			e.cfg.Net.Send(from, routing.ChannelJobs, job.End(f.Job), nil)
		}
	default:
		// If the worker has just been forgotten, an invitation makes a new one.
		w := e.recent.Load()
		if w == nil || w.key != f.Job {
			w = e.workerFor(&f)
		}
		for w != nil && !w.receive(&f) {
			w = e.workerFor(&f)
		}
	}
}

// workerFor returns the worker of a frame's job, or nil. It makes one for an invitation.
func (e *Engine) workerFor(f *job.Frame) *worker {
	if f.Kind == job.KindInvite {
		e.recount()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.workers[f.Job] == nil && f.Kind == job.KindInvite && !e.closed {
		e.lastLease++
		w := newWorker(e, f.ID, f.From.Node, e.lastLease)
		if e.draining && e.drivers[f.Job] == nil {
			w.state.Leave(0) // it has nothing to hand over
		}
		e.workers[f.Job] = w
	}
	e.recent.Store(e.workers[f.Job])
	return e.workers[f.Job]
}

func (e *Engine) forget(w *worker) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recent.Store(nil)
	delete(e.workers, w.key)
}
