package taskengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
)

// worker runs a [taskexec.Worker], and is its host.
type worker struct {
	engine.Clock
	engine *Engine
	job    string
	// ctx is that of the tasks.
	ctx  context.Context
	kill context.CancelFunc

	mu         cond.Monitor
	state      *taskexec.Worker
	lease      *arbiter.Lease
	leaseClock engine.Clock
	endLease   func()
	executor   Executor // nil on a node that does not work on the job
	// A worker is forgotten once it has ended, and closed once its tasks have too.
	forgotten, closed bool
}

func (e *Engine) newWorker(id string) *worker {
	w := &worker{engine: e, job: id}
	w.ctx, w.kill = context.WithCancel(context.Background())
	w.Clock, w.leaseClock = engine.NewClock(func() { w.do(func() {}) }), engine.NewClock(func() { w.do(w.lease.Tick) })
	w.mu.Lock() // news of the memory may come at once
	defer w.mu.Unlock()
	var claim func(arbiter.CoreClaim)
	claim, w.endLease = e.cfg.Cells.OpenLease(func(g arbiter.CoreGrant) { w.do(func() { w.lease.Receive(g) }) }, func() { w.do(func() {}) })
	w.lease = arbiter.NewLease(job.KeyOf(id, peer.ID{}), w.leaseClock, claim) // the key is the same under every driver
	w.state = taskexec.NewWorker(taskexec.WorkerConfig{Job: id, Host: w, Cores: e.cfg.Workers, Lease: w.lease, Memory: e.cfg.Cells.Memory()})
	e.running.Add(1)
	return w
}

// do calls the state machine.
func (w *worker) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		f()
		w.step()
	}
}

func (w *worker) step() {
	w.state.Step()
	w.mu.Changed.Raise()
	if e := w.engine; w.state.Ended() && !w.forgotten {
		w.forgotten = true
		e.mu.Lock()
		delete(e.workers, w.job)
		e.mu.Unlock()
	}
	if w.closed = w.forgotten && len(w.state.Running()) == 0; w.closed {
		w.Stop()
		w.leaseClock.Stop()
		go func() {
			defer w.engine.running.Done()
			if w.endLease(); w.executor != nil {
				w.executor.Close()
			}
		}()
	}
}

// receive reports false if the worker has been forgotten.
func (w *worker) receive(from peer.ID, o taskexec.Order, leaving bool) (taken bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.forgotten {
		return false
	}
	if w.state.Receive(from, o); leaving && o.Invite != nil {
		w.state.Leave()
	}
	w.step()
	return true
}

func (w *worker) Send(to peer.ID, r taskexec.Report) { w.engine.sendReport(to, r) }

func (w *worker) Kill() { w.kill() }

func (w *worker) Open(invitation taskexec.Invitation) (err error) {
	app, ok := w.engine.app(w.job, invitation.App)
	if !ok {
		return fmt.Errorf("it was started without the app %q", invitation.App)
	}
	w.executor, err = app.Open(invitation.Params)
	return err
}

func (w *worker) Start(t taskexec.Task, driver peer.ID) {
	go func() {
		var result taskexec.Result
		err := job.ErrGoexit
		defer w.do(func() {
			switch result.Seq = t.Seq; {
			case err == nil:
				w.state.Done(result)
			case errors.Is(err, ErrGiveBack) || w.ctx.Err() != nil:
				w.state.GiveBack(t.Seq, "")
			default:
				w.engine.cfg.Logger.Warn("this node takes no more of a job's tasks", "job", w.job, "error", err)
				w.state.GiveBack(t.Seq, err.Error())
			}
		})
		result, err = w.executor.Run(w.ctx, Call{Task: t, Driver: driver, Fetch: func(ctx context.Context, to io.Writer) error {
			return w.engine.fetch(ctx, driver, attachmentRequest{Job: w.job, Seq: t.Seq}, to)
		}})
	}()
}

func (w *worker) inspect(s *inspect.Snapshot) {
	job := cmp.Or(w.engine.cfg.Members.Self().Job(), w.job)
	w.mu.Lock()
	defer w.mu.Unlock()
	app, drivers := w.state.Drivers()
	if s.Load.Handlers += len(w.state.Running()); w.executor == nil || len(drivers) == 0 {
		return
	}
	view := inspect.Worker{Job: job, App: app, Driver: drivers[len(drivers)-1].String(), OfTasks: true, Ready: w.state.Queued()}
	for seq, since := range w.state.Running() {
		view.Running = append(view.Running, inspect.Task{Number: seq + 1, AgeSeconds: time.Since(since).Seconds()})
	}
	slices.SortFunc(view.Running, func(a, b inspect.Task) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	s.Workers = append(s.Workers, view)
}
