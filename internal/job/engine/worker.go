package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// worker runs a [cellexec.Worker]. Frames reach it on the network's goroutines, and it
// has goroutines of its own only while there are tasks.
type worker struct {
	engine   *Engine
	job      string
	driver   peer.ID
	began    time.Time
	peephole peephole

	mu      sync.Mutex
	changed cond.Var
	host    host
	state   *cellexec.Worker
	// runners take any task, each on one of the node's cores. seeking counts
	// those that have none. One more goroutine, if choring, needs no core.
	runners, seeking  int
	choring           bool
	invited           bool
	closed, forgotten bool
	running           []runningTask
}

// runningTask is a slot for a task that a goroutine has taken.
type runningTask struct {
	inspect.Task
	busy  bool
	since time.Duration // after the worker began, as that takes one look at the clock and a time two
}

func newWorker(e *Engine, id string, driver peer.ID) *worker {
	w := &worker{engine: e, job: id, driver: driver, began: time.Now(), peephole: newPeephole()}
	w.host = host{net: e.gone, tick: func() { w.do(w.state.Tick) }}
	w.state = cellexec.NewWorker(cellexec.WorkerConfig{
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

// take returns a task and its slot in w.running, or nil.
func (w *worker) take(handlers bool) (task *job.Task, slot int) {
	about := w.state.Upcoming(handlers)
	if task = w.state.Next(handlers); task == nil {
		return nil, 0
	}
	if slot = slices.IndexFunc(w.running, func(r runningTask) bool { return !r.busy }); slot < 0 {
		slot, w.running = len(w.running), append(w.running, runningTask{})
	}
	w.running[slot] = runningTask{about, true, time.Since(w.began)}
	return task, slot
}

func (w *worker) finish(task *job.Task, slot int) {
	w.running[slot].busy = false
	task.Done()
}

func (w *worker) run() {
	cores := w.engine.cores
	for {
		cores <- struct{}{}
		var task *job.Task
		var slot int
		w.do(func() {
			w.seeking--
			if task, slot = w.take(true); task == nil {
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
			w.finish(task, slot)
		})
	}
}

func (w *worker) runChores() {
	var task *job.Task
	var slot int
	for {
		w.do(func() {
			if task != nil {
				w.finish(task, slot)
			}
			task, slot = w.take(false)
			w.choring = task != nil
		})
		if task == nil {
			return
		}
		task.Run()
	}
}
