// Package taskengine runs jobs of tasks on a real node. It puts locks, goroutines, timers and
// the network around the state machines of package taskexec, as package engine does for cells.
//
//	engine.go      the node's jobs, and the messages that arrive for them
//	driver.go      runs a driver; progress.go reports on it
//	output.go      passes a job's results to the caller
//	input.go       reads a job's tasks; journal.go saves its results, and replays them
//	worker.go      runs a worker, and each task in a goroutine
//	attachment.go  the streams for what is too large for a message
//	leave.go       finishes or gives back the node's tasks when it leaves
//	app.go         the jobs of package vnode/task
package taskengine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	orderNotice  = rpc.Notice[taskexec.Order]{Name: "tasks/order"}
	reportNotice = rpc.Notice[taskexec.Report]{Name: "tasks/report"}
)

var errStopped = errors.New("the driver's node has stopped")

// ErrGiveBack is the error of an [Executor] for a task that is to run elsewhere, or later.
var ErrGiveBack = errors.New("the task is given back")

// App is a kind of task.
type App struct {
	Name string
	// Open returns the executor for one job on one node. It must not block.
	Open func(params []byte) (Executor, error)
}

// Executor runs one job's tasks, several at once.
type Executor interface {
	// Run returns a task's result, in which the runtime fills in Seq and Took. Any error
	// but [ErrGiveBack] means that this node cannot run the job.
	Run(ctx context.Context, call Call) (taskexec.Result, error)
	// Close is called once no task runs.
	Close()
}

// Call is one run of a task.
type Call struct {
	taskexec.Task
	Driver peer.ID
	// Fetch copies what [Spec.Attach] writes for the task. An error of that is an [AttachError].
	Fetch func(ctx context.Context, w io.Writer) error
}

// Config is what an engine needs of its node.
type Config struct {
	Net     *routing.Overlay
	Members *discovery.Membership
	// Cells has the way to the host's arbiter.
	Cells   *engine.Engine
	Workers int
	// WaitForRoom is as in [taskexec.DriverConfig].
	WaitForRoom bool
	Logger      *slog.Logger
}

// Engine is one node's part in all jobs of tasks.
type Engine struct {
	cfg         Config
	rpc         *rpc.Endpoint
	unsubscribe func()
	running     sync.WaitGroup // the workers

	// A worker may take mu under its own lock, so the engine calls none while it holds mu.
	mu      sync.Mutex
	apps    map[string]App
	workers map[string]*worker
	drivers map[string]*driver
	// A node that is draining takes no new jobs, and one that is closed starts nothing.
	draining, closed bool
	paused           bool
}

// New must come before the overlay's Start.
func New(cfg Config) *Engine {
	e := &Engine{cfg: cfg, rpc: cfg.Net.RPC(), apps: map[string]App{}, workers: map[string]*worker{}, drivers: map[string]*driver{}}
	orderNotice.Handle(e.rpc, e.receiveOrder)
	reportNotice.Handle(e.rpc, e.receiveReport)
	attachmentService.Handle(e.rpc, e.serveAttachment)
	e.unsubscribe = cfg.Members.Subscribe(func(m discovery.Member) {
		if m.State.Gone() {
			for _, w := range e.allWorkers() {
				w.do(func() { w.state.Lost(m.ID) })
			}
		}
	})
	return e
}

// Offer has the node work on the jobs of an app.
func (e *Engine) Offer(app App) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.apps[app.Name] = app
}

// app returns a job's app. A node works on its own jobs, whatever it offers.
func (e *Engine) app(job, name string) (App, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if d := e.drivers[job]; d != nil && d.spec.App.Open != nil {
		return d.spec.App, true
	}
	app, ok := e.apps[name]
	return app, ok
}

func (e *Engine) receiveOrder(from peer.ID, o taskexec.Order) {
	for { // a worker that has just ended makes way for a new one
		e.mu.Lock()
		w := e.workers[o.Job]
		if w == nil && o.Invite != nil && !e.closed {
			w = e.newWorker(o.Job)
			e.workers[o.Job] = w
		}
		leaving := e.draining && e.drivers[o.Job] == nil
		e.mu.Unlock()
		if w == nil {
			if o.Invite == nil {
				taskexec.Disown(from, o, e.sendReport)
			}
			return
		}
		if w.receive(from, o, leaving) {
			return
		}
	}
}

func (e *Engine) sendReport(to peer.ID, r taskexec.Report) { reportNotice.Send(e.rpc, to, r) }

func (e *Engine) receiveReport(from peer.ID, r taskexec.Report) {
	if d := e.driver(r.Job); d != nil {
		d.receive(from, r)
	}
}

func (e *Engine) driver(job string) *driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.drivers[job]
}

func (e *Engine) allDrivers() []*driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	return inOrder(e.drivers)
}

func (e *Engine) allWorkers() []*worker {
	e.mu.Lock()
	defer e.mu.Unlock()
	return inOrder(e.workers)
}

func inOrder[T any](byJob map[string]T) (values []T) {
	for _, job := range slices.Sorted(maps.Keys(byJob)) {
		values = append(values, byJob[job])
	}
	return values
}

// Jobs is like [engine.Engine.Jobs].
func (e *Engine) Jobs() (jobs []engine.JobInfo) {
	self := e.cfg.Net.ID()
	for _, d := range e.allDrivers() {
		if d.ctx.Err() == nil {
			jobs = append(jobs, engine.JobInfo{ID: d.spec.ID, App: d.spec.App.Name, Driver: self})
		}
	}
	for _, w := range e.allWorkers() {
		w.mu.Lock()
		app, drivers := w.state.Drivers()
		w.mu.Unlock()
		for _, driver := range drivers {
			if driver != self {
				jobs = append(jobs, engine.JobInfo{ID: w.job, App: app, Driver: driver})
			}
		}
	}
	return jobs
}

// Cancel ends a job, and reports whether this node drives it.
func (e *Engine) Cancel(job string) bool {
	d := e.driver(job)
	if d != nil {
		d.fail(cell.ErrCanceled)
	}
	return d != nil
}

// EndOrphans ends the workers that wait for a driver, if ended says that none will come.
func (e *Engine) EndOrphans(ended func(job string) bool) {
	for _, w := range e.allWorkers() {
		w.mu.Lock()
		_, drivers := w.state.Drivers()
		w.mu.Unlock()
		if len(drivers) == 0 && ended(w.job) {
			w.do(w.state.Close)
		}
	}
}

// Pause starts no more of a job's tasks, or lets them go on. It reports whether this node drives the job.
func (e *Engine) Pause(job string, paused bool) bool {
	d := e.driver(job)
	if d != nil {
		d.do(func() { d.state.SetPaused(paused) })
	}
	return d != nil
}

// PauseAll is Pause for all jobs that this node drives, also those that it begins later.
func (e *Engine) PauseAll(paused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.paused = paused
	for _, d := range e.drivers {
		d.do(func() { d.state.SetPaused(paused) })
	}
}

// Inspect fills in the engine's part of a snapshot.
func (e *Engine) Inspect(_ context.Context, _ inspect.Query, s *inspect.Snapshot) {
	for _, d := range e.allDrivers() {
		s.Drives = append(s.Drives, d.inspect())
	}
	for _, w := range e.allWorkers() {
		w.inspect(s)
	}
}

// Close drops all jobs, and waits for the tasks that are running.
func (e *Engine) Close() {
	e.Abort(errStopped)
	for _, d := range e.allDrivers() {
		<-d.stopped
	}
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.unsubscribe()
	for _, w := range e.allWorkers() {
		w.do(w.state.Close)
	}
	e.running.Wait()
}
