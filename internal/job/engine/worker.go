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
	// One pool takes the tasks that need no core. The other takes any, on the node's cores.
	pools   [2]*pool
	running []runningTask
	// A worker is forgotten when it keeps nothing, but not before its first frame.
	invited, closed, forgotten bool
}

// pool is the goroutines that take one kind of task.
type pool struct {
	handlers      bool          // whether they take handlers too
	slots         chan struct{} // holds a token for each task that runs
	runners, idle int           // the goroutines, and those of them that have no task
}

type runningTask struct {
	*job.Task
	since time.Duration // after the worker began; time.Since is cheaper than time.Now
}

func newWorker(e *Engine, id string, driver peer.ID) *worker {
	w := &worker{engine: e, job: id, driver: driver, began: time.Now(), inspecting: make(chan struct{}, 1)}
	w.pools = [2]*pool{{slots: make(chan struct{}, 1)}, {handlers: true, slots: e.cores}}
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
func (w *worker) receive(f job.Frame) (taken bool) {
	w.do(func() {
		if taken = !w.forgotten; taken && !w.closed {
			w.state.Receive(f)
			w.invited = true
		}
	})
	return taken
}

// dispatch follows every call, and sees that no task waits for a goroutine.
func (w *worker) dispatch() {
	w.changed.Raise()
	for _, p := range w.pools {
		if w.state.Ready(p.handlers) && p.idle == 0 && p.runners < cap(p.slots) {
			p.runners, p.idle = p.runners+1, p.idle+1
			w.engine.runners.Go(func() { w.run(p) })
		}
	}
	if w.invited && !w.forgotten && w.state.Idle() {
		w.forgotten = true
		w.host.timer.Stop()
		w.engine.forget(w)
	}
}

// run takes tasks until there are none.
func (w *worker) run(p *pool) {
	for {
		p.slots <- struct{}{}
		var task *job.Task
		w.do(func() {
			p.idle--
			if task = w.state.Next(p.handlers); task == nil {
				p.runners--
			} else {
				w.running = append(w.running, runningTask{task, time.Since(w.began)})
			}
		})
		if task == nil {
			<-p.slots
			return
		}
		task.Run()
		<-p.slots // another job may be waiting
		w.do(func() {
			p.idle++
			w.running = slices.DeleteFunc(w.running, func(r runningTask) bool { return r.Task == task })
			task.Done()
		})
	}
}
