// Package engine runs jobs on a real node. It puts locks, goroutines, timers and the
// network around the state machines of package cellexec: a driver for each call of
// [Engine.Run], and a worker for each job that the node is told of.
//
//	engine.go   the node's jobs; run.go starts one
//	receive.go  hands a frame to its job's driver or worker
//	host.go     the clock and network that the state machines are given
//	driver.go   runs a driver and the app's Drive; calls.go has Drive's calls
//	worker.go   runs a worker, and its handlers on the node's cores; midway.go serves their calls
//	arbiter.go  runs the host's arbiter; withhold.go tells it what memory other nodes have
//	lend.go     connects jobs and child processes to an arbiter, through the queues in conn.go
//	pause.go    pauses the jobs that the node drives
//	parked.go   saves the parked jobs that have no folder, when the node is told to stop
//	leave.go    hands the node's work over when it leaves
//	inspect.go  describes the jobs, even those that are stuck
package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	errStopped  = errors.New("the driver's node has stopped")
	errJobEnded = errors.New("the job has ended")
)

// Config is what an engine needs of its node.
type Config struct {
	Net     *routing.Overlay
	Members *discovery.Membership
	// Apps are those whose jobs the node works on, beside the ones it drives.
	Apps []cell.App
	// Workers is how many handlers run at once, over all jobs.
	Workers int
	// Memory is the bytes that all jobs may use together.
	Memory int64
	// Withheld, which is optional, returns the part of Memory that other nodes on the machine now have.
	Withheld func() int64
	// AwaitRoom, which is optional, is called before each task of a worker. It may wait for the collector.
	AwaitRoom func()
	// Parent, if set, leads to the arbiter of the host that the node is a child of. Workers
	// and Memory are then the host's, and its other jobs count too.
	Parent *ArbiterConn
	// Zone and Machine are the same on nodes that may fail together.
	Zone, Machine string
	// FirstJobID, if set, is the ID of the first job that the node drives.
	FirstJobID string
	// WaitForRoom is as in [cellexec.DriverConfig], for the jobs that the node drives.
	WaitForRoom bool
	// CheckpointCopies is as in [cellexec.DriverConfig].
	CheckpointCopies int
	Logger           *slog.Logger
}

// JobInfo names a running job.
type JobInfo struct {
	ID, App string
	Driver  peer.ID
}

// Engine is one node's part in all jobs.
type Engine struct {
	cfg          Config
	arbiter      *hostArbiter
	conn         *ArbiterConn // to the arbiter that the node's jobs ask
	disconnect   func()
	memory       *job.Budget
	diskBudget   func() int64 // for the jobs without a folder
	unsubscribe  func()
	recounting   sync.Mutex // keeps an older count from replacing a newer one
	stopRecounts func()
	runners      sync.WaitGroup
	recent       atomic.Pointer[worker] // the last that was looked up, so that a message need not take mu

	// A worker may take mu under its own lock. So the Engine never calls a worker
	// while it holds mu.
	mu      sync.Mutex
	workers map[job.Key]*worker
	drivers map[job.Key]*driver
	// A node that is draining takes no new jobs, and one that is closed starts nothing.
	draining, closed bool
	paused           bool // see PauseAll
	lastLease        uint64
	otherLeases      map[uint64]otherLease
}

// New takes the overlay's jobs channel, so it must come before its Start.
func New(cfg Config) *Engine {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Workers = max(cfg.Workers, 1) // a node without workers works only on a job that names it in RunOptions.Only
	e := &Engine{
		cfg:         cfg,
		conn:        cmp.Or(cfg.Parent, &ArbiterConn{}),
		diskBudget:  checkpoint.ScratchBudget,
		workers:     map[job.Key]*worker{},
		drivers:     map[job.Key]*driver{},
		otherLeases: map[uint64]otherLease{},
	}
	e.memory = job.NewSharedBudget(cfg.Memory, func(c job.MemoryClaim) { e.conn.Requests.Put(arbiter.Request{Memory: c}) })
	e.arbiter = e.newArbiter()
	e.stopRecounts = e.keepRecounting()
	e.disconnect = e.connect()
	cfg.Net.Handle(routing.ChannelJobs, routing.Handler{Receive: e.receive, Dropped: e.lose})
	e.unsubscribe = cfg.Members.Subscribe(e.memberChanged)
	return e
}

// Held returns the bytes of cells and copies that a leave would have to hand over.
func (e *Engine) Held() int64 { return e.memory.Used() }

// Memory returns the process's account of its host's memory.
func (e *Engine) Memory() *job.Budget { return e.memory }

// Jobs lists the jobs of the cluster. One that is being taken over is there for each of its
// drivers: first for this node, and then for the one that it has heard of last.
func (e *Engine) Jobs() (jobs []JobInfo) {
	self := e.cfg.Net.ID()
	// The node's worker hears of the node's own jobs by message, and so may lag behind them.
	for _, d := range e.allDrivers() {
		if d.ctx.Err() == nil {
			jobs = append(jobs, JobInfo{d.id, d.spec.App.Name, self})
		}
	}
	for _, w := range e.allWorkers() {
		w.do(func() {
			if app, running := w.state.Running(); running && w.driver != self {
				jobs = append(jobs, JobInfo{w.job, app, w.driver})
			}
		})
	}
	return jobs
}

func (e *Engine) allDrivers() []*driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.SortedFunc(maps.Values(e.drivers), func(a, b *driver) int { return cmp.Compare(a.id, b.id) })
}

func (e *Engine) allWorkers() []*worker {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.SortedFunc(maps.Values(e.workers), func(a, b *worker) int {
		return cmp.Or(cmp.Compare(a.job, b.job), b.host.began.Compare(a.host.began))
	})
}

// ownKey returns the key that a job has if this node drives it.
func (e *Engine) ownKey(id string) job.Key { return job.KeyOf(id, e.cfg.Net.ID()) }

func (e *Engine) driver(key job.Key) *driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.drivers[key]
}

// Progress reports on a job, if this node drives it.
func (e *Engine) Progress(id string) (cell.Progress, bool) {
	if d := e.driver(e.ownKey(id)); d != nil {
		return d.progress(), true
	}
	return cell.Progress{}, false
}

// Cancel ends a job, and reports whether this node drives it.
func (e *Engine) Cancel(id string) bool {
	d := e.driver(e.ownKey(id))
	if d != nil {
		d.fail(cell.ErrCanceled)
	}
	return d != nil
}

// Close drops all jobs, and waits for the handlers that are running.
func (e *Engine) Close() {
	for _, d := range e.stop() {
		d.fail(errStopped)
		<-d.stopped
	}
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.unsubscribe()
	for _, w := range e.allWorkers() {
		w.do(func() {
			w.closed = true
			w.state.Close()
		})
	}
	e.runners.Wait()
	e.stopRecounts()
	e.disconnect()
	e.arbiter.close()
}

func (e *Engine) memberChanged(m discovery.Member) {
	if e.arbiter.memberChanged(m); m.State.Gone() {
		e.lose(m.ID)
	}
}

func (e *Engine) lose(node peer.ID) {
	for _, w := range e.allWorkers() {
		w.do(func() { w.state.Lost(node) })
	}
}

func (e *Engine) app(key job.Key, name string) (cell.App, bool) {
	if d := e.driver(key); d != nil {
		return d.spec.App, true
	}
	i := slices.IndexFunc(e.cfg.Apps, func(a cell.App) bool { return a.Name == name })
	if i < 0 {
		return cell.App{}, false
	}
	return e.cfg.Apps[i], true
}
