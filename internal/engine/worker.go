package engine

import (
	"sync"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/vnode/cell"
)

// worker runs a [job.Worker]. Frames reach it on the network's goroutines, and it
// has goroutines of its own only while there are tasks.
type worker struct {
	engine *Engine
	job    string
	driver peer.ID

	mu      sync.Mutex
	changed signal.Signal
	host    host
	state   *job.Worker
	// runners take any task, each on one of the node's cores. seeking counts
	// those that have none. One more goroutine, if choring, needs no core.
	runners, seeking  int
	choring           bool
	invited           bool
	closed, forgotten bool
}

func newWorker(e *Engine, id string, driver peer.ID) *worker {
	w := &worker{engine: e, job: id, driver: driver}
	w.host = host{net: e.gone, tick: func() { w.do(w.state.Tick) }}
	w.state = job.NewWorker(job.WorkerConfig{
		Host: &w.host, Job: id, Driver: driver, Zone: e.cfg.Zone, Workers: e.cfg.Workers, Memory: e.memory, Logger: e.cfg.Logger,
		App: func(name string) (cell.App, bool) { return e.app(id, name) },
	})
	return w
}

// do calls the state machine.
func (w *worker) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
	w.dispatch()
}

// receive reports false if the worker has been forgotten.
func (w *worker) receive(from peer.ID, head, body []byte) (taken bool) {
	w.do(func() {
		if taken = !w.forgotten; taken && !w.closed {
			w.state.Receive(from, head, body)
			w.invited = true
		}
	})
	return taken
}

// dispatch follows every call, and sees that no task waits for a goroutine.
func (w *worker) dispatch() {
	w.changed.Raise()
	if w.state.Ready(false) && !w.choring {
		w.choring = true
		w.engine.runners.Go(w.runChores)
	}
	if w.state.Ready(true) && w.seeking == 0 && w.runners < w.engine.cfg.Workers {
		w.runners, w.seeking = w.runners+1, w.seeking+1
		w.engine.runners.Go(w.run)
	}
	if w.invited && !w.forgotten && w.state.Idle() {
		w.forgotten = true
		w.host.stop()
		w.engine.forget(w)
	}
}

func (w *worker) run() {
	cores := w.engine.cores
	for {
		cores <- struct{}{}
		var task *job.Task
		w.do(func() {
			w.seeking--
			if task = w.state.Next(true); task == nil {
				w.runners--
			}
		})
		if task == nil {
			<-cores
			return
		}
		task.Run()
		<-cores // another job may be waiting
		w.do(func() {
			w.seeking++
			task.Done()
		})
	}
}

func (w *worker) runChores() {
	var task *job.Task
	for {
		w.do(func() {
			if task != nil {
				task.Done()
			}
			task = w.state.Next(false)
			w.choring = task != nil
		})
		if task == nil {
			return
		}
		task.Run()
	}
}
