package taskengine

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	// ErrStartNoMore is what [Spec.Output] returns to end the job once the running tasks have.
	ErrStartNoMore = errors.New("no more tasks are to start")
	errJobEnded    = errors.New("the job has ended")
)

// Spec is a job to run.
type Spec struct {
	ID string
	// App needs its Open only if this node is to work on the job and does not offer the app.
	App    App
	Params []byte
	Needs  taskexec.Needs

	// Inputs is read on a goroutine of its own. Total is their number, or 0 if it is not known.
	Inputs iter.Seq2[[]byte, error]
	Total  int64
	// Attach, which is optional, writes what a task asks for with [Call.Fetch].
	Attach func(input []byte, w io.Writer) error

	// Output takes each result once, on the caller's goroutine. An error ends the job.
	Output func(taskexec.Result) error
	// Ordered has the results in the order of their inputs. Lockstep is as in [taskexec.DriverConfig].
	Ordered, Lockstep bool
	// Flush gives Output the results that have arrived even after the job has failed or been
	// canceled. There may be thousands, so Output must be quick.
	Flush bool

	// Of these, NoBalance, NoGang and CheckpointEvery mean nothing. A CheckpointDir gets each
	// result before Output does, and Resume gives Output those again.
	cell.Options
	// KeepFinished leaves that folder's journal in place when the job has succeeded.
	KeepFinished bool
	// Detached is set if another driver may take the job over.
	Detached *Detached
}

// Detached is what a job needs to outlast its driver.
type Detached struct {
	// Copied returns once a file of the journal is safe from the loss of this machine.
	Copied func(ctx context.Context, name string) error
	// HandsOver reports whether the next driver goes on, when this one ends for a cause.
	HandsOver func(cause error) bool
}

// driver runs a [taskexec.Driver].
type driver struct {
	engine  *Engine
	spec    Spec
	journal *checkpoint.Journal // nil without a CheckpointDir

	// ctx ends with the job, and its cause says why. stopped is closed when the workers have been told.
	ctx     context.Context
	fail    context.CancelCauseFunc
	stopped chan struct{}
	wg      sync.WaitGroup
	// stepDue wakes the goroutine that steps the state machine, which so works in batches.
	stepDue chan struct{}
	clock   engine.Clock

	mu    cond.Monitor
	state *taskexec.Driver
	// unsaved has the results for the journal, and ready those for Output.
	unsaved, ready []taskexec.Result
	// replayed is set once the journal has been read, and closed once the state machine takes no more calls.
	replayed, closed bool
	inputErr         error
}

// Run drives a job until all its tasks have their results, Output fails or ctx ends.
func (e *Engine) Run(ctx context.Context, spec Spec) (_ cell.Report, err error) {
	d := &driver{engine: e, spec: spec, stopped: make(chan struct{}), stepDue: make(chan struct{}, 1)}
	if spec.CheckpointDir != "" {
		if d.journal, err = checkpoint.OpenJournal(spec.CheckpointDir, spec.Resume, e.cfg.Logger); err != nil {
			return cell.Report{}, err
		}
		defer func() {
			if err := d.journal.Close(err == nil && !spec.KeepFinished); err != nil { // which does not change the job's outcome
				e.cfg.Logger.Warn("closing the folder of checkpoints", "job", spec.ID, "error", err)
			}
		}()
	} else if spec.Resume {
		return cell.Report{}, errors.New("the job is to resume, and has no CheckpointDir")
	}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	d.clock = engine.NewClock(func() { cond.Offer(d.stepDue, struct{}{}) })
	d.state = taskexec.NewDriver(taskexec.DriverConfig{
		Job: spec.ID, Priority: spec.Priority, MinNodes: spec.MinNodes, WaitForRoom: e.cfg.WaitForRoom, Lockstep: spec.Lockstep,
		Invitation: taskexec.Invitation{App: spec.App.Name, Params: spec.Params, Needs: spec.Needs, Detached: spec.Detached != nil},
		Clock:      d.clock, Send: func(to peer.ID, o taskexec.Order) { orderNotice.Send(e.rpc, to, o) },
	})
	e.mu.Lock()
	if d.state.SetPaused(e.paused); e.draining {
		d.fail(errStopped)
	}
	e.drivers[spec.ID] = d
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.drivers, spec.ID)
	}()
	return d.run()
}

func (d *driver) run() (report cell.Report, err error) {
	began, resumed := time.Now(), d.journal != nil && d.journal.Resumed()
	d.wg.Go(d.keepStepping)
	if d.spec.OnProgress != nil {
		d.wg.Go(d.showProgress)
	}
	awaitInput := d.readInput()
	defer func() { // also if Output panics, or ends its goroutine
		d.fail(errJobEnded)
		d.wg.Wait()
		d.saveRest()
		awaitInput()
		for _, r := range slices.Concat(d.unsaved, d.ready) {
			r.Attachment.Close()
		}
		p := d.progress()
		if err == nil && d.spec.OnProgress != nil {
			d.spec.OnProgress(p)
		}
		report = cell.Report{Job: p.Job, Elapsed: time.Since(began), Resumed: resumed, Nodes: p.Nodes}
	}()
	if err = d.passOutput(); err != nil {
		d.fail(err)
	}
	return report, err
}

// do calls the state machine, unless the job has ended.
func (d *driver) do(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		f()
		cond.Offer(d.stepDue, struct{}{})
	}
}

func (d *driver) keepStepping() {
	unsubscribe := func() {}
	if d.mu.Await(d.ctx, func() bool { return d.replayed }) == nil {
		unsubscribe = d.engine.cfg.Members.Subscribe(d.memberChanged)
		if d.journal != nil {
			d.wg.Go(d.keepSaving)
		}
	}
	for d.ctx.Err() == nil {
		d.mu.Update(d.step)
		select {
		case <-d.stepDue:
		case <-d.ctx.Done():
		}
	}
	unsubscribe()
	d.mu.Update(func() {
		d.state.Close(d.spec.Detached != nil && d.spec.Detached.HandsOver(context.Cause(d.ctx)))
		d.clock.Stop()
		d.closed = true
	})
	close(d.stopped)
}

func (d *driver) step() {
	if results := d.state.Take(); d.journal != nil {
		d.unsaved = append(d.unsaved, results...)
	} else {
		d.state.Saved(results)
		d.ready = append(d.ready, results...)
	}
	if d.state.Step(); d.state.Err() != nil {
		d.fail(d.state.Err())
	}
}

func (d *driver) memberChanged(m discovery.Member) {
	works := m.Workers > 0 && m.Scope == d.engine.cfg.Members.Self().Scope && m.Matches(d.spec.Where)
	d.do(func() {
		if m.State.Gone() || works && m.Away { // one that is away drives another job, and only that one waits for it
			d.state.Lost(m.ID, m.State != discovery.Left)
		} else {
			d.state.Join(m.ID, m.Name, works)
		}
	})
}

func (d *driver) receive(from peer.ID, r taskexec.Report) {
	d.do(func() {
		r.Results = slices.DeleteFunc(r.Results, func(result taskexec.Result) bool {
			if result.Attachment.Missing() {
				later := taskexec.Report{Session: r.Session, Leaving: r.Leaving}
				r.Started = append(r.Started, result.Seq)
				d.wg.Go(func() { d.fetchResult(from, later, result) })
			}
			return result.Attachment.Missing()
		})
		d.state.Receive(from, r)
	})
}
