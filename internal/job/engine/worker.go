package engine

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/routing"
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
	leaseNo    uint64
	inspecting chan struct{}

	mu         sync.Mutex
	changed    cond.Var
	host       host
	state      *cellexec.Worker
	lease      *arbiter.Lease
	leaseClock Clock
	// One runner takes the tasks that need no core. The others take any, on the lease's cores.
	background, onCores pool
	running             []runningTask
	// pump is for the handler that is in Enter. frames counts the frames received.
	pump   routing.Pump
	frames atomic.Uint32
	// briefWaits counts the times that a core has had work again without a sleep.
	briefWaits int
	// polling is set while a runner polls the links, and stopPolling when it is to stop.
	// pollIsOld is set if it has done so since before the last tick.
	polling, pollIsOld bool
	stopPolling        atomic.Bool
	// A worker is forgotten when it keeps nothing, but not before its first frame.
	invited, closed, forgotten bool
}

// pool is the goroutines that take one kind of task.
type pool struct {
	runners, idle int // the goroutines, and those of them that have no task
}

type runningTask struct {
	*job.Task
	seen time.Time // when a tick or an inspection first found it, if one has
}

func newWorker(e *Engine, id string, driver peer.ID, leaseNo uint64) *worker {
	w := &worker{engine: e, job: id, key: job.KeyOf(id, driver), driver: driver, leaseNo: leaseNo, inspecting: make(chan struct{}, 1)}
	w.leaseClock = NewClock(func() { w.tellLease(func() { w.lease.Tick() }) })
	w.lease = arbiter.NewLease(w.key, w.leaseClock, func(c arbiter.CoreClaim) { e.conn.Requests.Put(arbiter.Request{Lease: leaseNo, Cores: c}) })
	w.host = e.newHost(w.tick)
	w.host.pump = &w.pump
	w.state = cellexec.NewWorker(cellexec.WorkerConfig{
		Host: w.host, Runner: w, Job: id, Driver: driver, Zone: e.cfg.Zone, Machine: e.cfg.Machine, Workers: e.cfg.Workers, Memory: e.memory, Logger: e.cfg.Logger,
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

// tellLease is like do, for an f that calls the lease.
func (w *worker) tellLease(f func()) {
	w.do(func() {
		f()
		w.leaseChanged()
	})
}

func (w *worker) leaseChanged() {
	if w.state.SetStanding(w.lease.Standing()); w.lease.Recalled() {
		w.stopPolling.Store(true)
	}
}

func (w *worker) tick() {
	w.do(func() {
		w.state.Tick()
		w.dateTasks()
		w.stopPolling.CompareAndSwap(false, w.pollIsOld) // or the traffic of others could keep an idle job polling
		w.pollIsOld = true
	})
}

// dateTasks notes the time for the running tasks that have none yet. Short tasks end before
// that, and so never read the clock.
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
	switch taken = !w.forgotten; {
	case !taken || w.closed:
	case f.Kind == job.KindTerms:
		w.takeTerms(f)
	default:
		w.state.Receive(f)
		w.frames.Add(1)
		w.invited = true
	}
	w.dispatch()
	return taken
}

func (w *worker) takeTerms(f *job.Frame) {
	if terms, err := job.ReadTerms(f.Payload); err == nil && f.From.Node == w.driver {
		w.lease.SetTerms(terms)
		w.leaseChanged()
	}
}

// dispatch follows every call, and sees that no task waits for a goroutine.
func (w *worker) dispatch() {
	w.changed.Raise()
	if w.background.runners == 0 && w.state.Ready(false) {
		w.addRunner(&w.background, w.runInBackground)
	}
	switch p := &w.onCores; {
	case !w.state.Ready(true):
	case w.polling:
		w.stopPolling.Store(true)
	case p.idle > 0 || p.runners == w.engine.cfg.Workers:
	case w.lease.Free():
		w.lease.Start()
		w.addRunner(p, w.runOnCore)
	default:
		if want := min(p.runners+w.state.Backlog(), w.engine.cfg.Workers); want > w.lease.Want() {
			w.lease.Ask(want)
			w.leaseChanged()
		}
	}
	if w.invited && !w.forgotten && w.state.Idle() {
		w.forgotten = true
		w.lease.Close()
		w.host.Stop()
		w.leaseClock.Stop()
		w.engine.forget(w)
	}
}

// addRunner starts a goroutine. A task may end that with [runtime.Goexit], so all that must follow a task is deferred.
func (w *worker) addRunner(p *pool, run func()) {
	p.runners, p.idle = p.runners+1, p.idle+1
	w.engine.runners.Go(func() {
		w.mu.Lock()
		defer func() {
			p.runners, p.idle = p.runners-1, p.idle-1
			w.dispatch()
			w.mu.Unlock()
			if p == &w.onCores {
				w.engine.cfg.Net.Yield() // the links that it has polled, or the next message would wait for their leases
			}
		}()
		run()
	})
}

// runInBackground takes the tasks that need no core, until there are none.
func (w *worker) runInBackground() {
	for task := w.state.Next(false); task != nil; task = w.state.Next(false) {
		w.runTask(&w.background, task)
	}
}

// runOnCore takes tasks until there are none, or its core is recalled.
func (w *worker) runOnCore() {
	defer func() {
		w.lease.Stop(w.briefWaits)
		w.briefWaits = 0
	}()
	for polled := false; !w.lease.Recalled(); {
		if task := w.state.Next(true); task != nil {
			w.runTask(&w.onCores, task)
			if polled {
				w.briefWaits, polled = w.briefWaits+1, false
			}
		} else if polled = !polled && w.poll(); !polled {
			break
		}
	}
}

// runTask lets go of mu while the task works.
func (w *worker) runTask(p *pool, task *job.Task) {
	p.idle--
	w.running = append(w.running, runningTask{Task: task})
	w.dispatch()
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		p.idle++
		w.running = slices.DeleteFunc(w.running, func(r runningTask) bool { return r.Task == task })
		task.Done()
	}()
	if await := w.engine.cfg.AwaitRoom; await != nil {
		await()
	}
	task.Run()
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
	net.Wait(w.stopPolling.Load, func() {})
	if !brief {
		net.Yield() // the links' own readers must take over during a long handler
	}
	w.mu.Lock()
	w.polling = false
	return true
}
