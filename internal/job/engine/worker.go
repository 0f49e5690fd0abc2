package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// worker runs a [cellexec.Worker]. Frames reach it on the network's goroutines, and it
// has goroutines of its own only while there are tasks.
type worker struct {
	engine     *Engine
	job        string
	driver     peer.ID
	began      time.Time
	inspecting chan struct{}

	mu      sync.Mutex
	changed cond.Var
	host    host
	state   *cellexec.Worker
	// runners counts the goroutines that take any task, each on one of the node's
	// cores, and idle those of them that have none. If inBackground is set, one more
	// takes the tasks that need no core.
	runners, idle int
	inBackground  bool
	running       []runningTask
	// A worker is forgotten when it keeps nothing, but not before its first frame.
	invited, closed, forgotten bool
}

type runningTask struct {
	*job.Task
	since time.Duration // after the worker began; time.Since is cheaper than time.Now
}

func newWorker(e *Engine, id string, driver peer.ID) *worker {
	w := &worker{engine: e, job: id, driver: driver, began: time.Now(), inspecting: make(chan struct{}, 1)}
	w.host = e.newHost(func() { w.do(w.state.Tick) })
	w.state = cellexec.NewWorker(cellexec.WorkerConfig{
		Host: w.host, Job: id, Driver: driver, Zone: e.cfg.Zone, Workers: e.cfg.Workers, Memory: e.memory, Logger: e.cfg.Logger,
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
	if w.state.Ready(false) && !w.inBackground {
		w.inBackground = true
		w.engine.runners.Go(w.runBackground)
	}
	if w.state.Ready(true) && w.idle == 0 && w.runners < w.engine.cfg.Workers {
		w.runners, w.idle = w.runners+1, w.idle+1
		w.engine.runners.Go(w.run)
	}
	if w.invited && !w.forgotten && w.state.Idle() {
		w.forgotten = true
		w.host.timer.Stop()
		w.engine.forget(w)
	}
}

// take returns a task, or nil.
func (w *worker) take(handlers bool) *job.Task {
	task := w.state.Next(handlers)
	if task != nil {
		w.running = append(w.running, runningTask{task, time.Since(w.began)})
	}
	return task
}

func (w *worker) finish(task *job.Task) {
	w.running = slices.DeleteFunc(w.running, func(r runningTask) bool { return r.Task == task })
	task.Done()
}

func (w *worker) run() {
	cores := w.engine.cores
	for {
		cores <- struct{}{}
		var task *job.Task
		w.do(func() {
			w.idle--
			if task = w.take(true); task == nil {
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
			w.idle++
			w.finish(task)
		})
	}
}

func (w *worker) runBackground() {
	for {
		var task *job.Task
		w.do(func() {
			task = w.take(false)
			w.inBackground = task != nil
		})
		if task == nil {
			return
		}
		task.Run()
		w.do(func() { w.finish(task) })
	}
}
