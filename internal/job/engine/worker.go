package engine

import (
	"slices"
	"sync"
	"sync/atomic"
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
	key        job.Key
	driver     peer.ID
	inspecting chan struct{}

	mu      sync.Mutex
	changed cond.Var
	host    host
	state   *cellexec.Worker
	// One pool takes the tasks that need no core. The other takes any, on the node's cores.
	pools   [2]*pool
	running []runningTask
	// polling is set while a runner polls the links, and stopPolling when it is to stop.
	// pollIsOld is set if it has done so since before the last tick.
	polling, pollIsOld bool
	stopPolling        atomic.Bool
	// A worker is forgotten when it keeps nothing, but not before its first frame.
	invited, closed, forgotten bool
}

// pool is the goroutines that take one kind of task.
type pool struct {
	handlers      bool // whether they take handlers too
	slots         *slots
	runners, idle int // the goroutines, and those of them that have no task
}

// slots bounds the tasks that run at once. A runner keeps its slot from one task to the
// next, unless another waits for it.
type slots struct {
	tokens  chan struct{}
	waiting atomic.Int32
}

func newSlots(n int) *slots { return &slots{tokens: make(chan struct{}, n)} }

func (s *slots) take() {
	s.waiting.Add(1)
	s.tokens <- struct{}{}
	s.waiting.Add(-1)
}

func (s *slots) give()        { <-s.tokens }
func (s *slots) wanted() bool { return s.waiting.Load() > 0 }
func (s *slots) taken() int   { return len(s.tokens) }

type runningTask struct {
	*job.Task
	seen time.Time // when a tick or an inspection first found it, if one has
}

func newWorker(e *Engine, id string, driver peer.ID) *worker {
	w := &worker{engine: e, job: id, key: job.KeyOf(id, driver), driver: driver, inspecting: make(chan struct{}, 1)}
	w.pools = [2]*pool{{slots: newSlots(1)}, {handlers: true, slots: e.cores}}
	w.host = e.newHost(w.tick)
	w.state = cellexec.NewWorker(cellexec.WorkerConfig{
		Host: w.host, Job: id, Driver: driver, Zone: e.cfg.Zone, Machine: e.cfg.Machine, Workers: e.cfg.Workers, Memory: e.memory, Logger: e.cfg.Logger,
		App: func(name string) (cell.App, bool) { return e.app(w.key, name) },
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

func (w *worker) tick() {
	w.do(func() {
		w.state.Tick()
		w.dateTasks()
		w.stopPolling.CompareAndSwap(false, w.pollIsOld) // or the traffic of others could keep an idle job polling
		w.pollIsOld = true
	})
}

// dateTasks gives the running tasks an age, which spares short ones a look at the clock.
func (w *worker) dateTasks() {
	for i, r := range w.running {
		if r.seen.IsZero() {
			w.running[i].seen = time.Now()
		}
	}
}

// receive reports false if the worker has been forgotten.
func (w *worker) receive(f *job.Frame) (taken bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if taken = !w.forgotten; taken && !w.closed {
		w.state.Receive(f)
		w.invited = true
	}
	w.dispatch()
	return taken
}

// dispatch follows every call, and sees that no task waits for a goroutine.
func (w *worker) dispatch() {
	w.changed.Raise()
	for _, p := range w.pools {
		switch {
		case !w.state.Ready(p.handlers):
		case p.handlers && w.polling:
			w.stopPolling.Store(true)
		case p.idle == 0 && p.runners < cap(p.slots.tokens):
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
	p.slots.take()
	defer p.slots.give()
	if p.handlers {
		defer w.engine.cfg.Net.Yield() // the links that it has polled, or the next message would wait for their leases
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		task := w.state.Next(p.handlers)
		if task == nil && p.handlers && w.poll() {
			task = w.state.Next(true)
		}
		if p.idle--; task == nil {
			p.runners--
			w.dispatch()
			return
		}
		w.running = append(w.running, runningTask{Task: task})
		w.dispatch()
		w.mu.Unlock()
		task.Run()
		w.mu.Lock()
		p.idle++
		w.running = slices.DeleteFunc(w.running, func(r runningTask) bool { return r.Task == task })
		if task.Done(); p.slots.wanted() { // by another job
			w.dispatch()
			w.mu.Unlock()
			p.slots.give()
			p.slots.take()
			w.mu.Lock()
		}
	}
}

// poll is for a runner that has a core and no task. It reads the links itself for a
// short while, so that a message which comes soon has no thread to wake. It lets go of
// mu meanwhile, and reports false if it did not.
func (w *worker) poll() bool {
	if w.polling || !w.state.HasCells() {
		return false
	}
	net, brief := w.engine.cfg.Net, w.state.Brief()
	w.dispatch()
	w.polling, w.pollIsOld = true, false
	w.stopPolling.Store(false)
	w.mu.Unlock()
	net.Wait(func() bool { return w.stopPolling.Load() || w.engine.cores.wanted() }, func() {})
	if !brief {
		net.Yield() // the links' own readers must take over during a long handler
	}
	w.mu.Lock()
	w.polling = false
	return true
}
