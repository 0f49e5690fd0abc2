package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/vnode/cell"
)

// progressEvery is how often a job's OnProgress is called.
const progressEvery = 100 * time.Millisecond

// driver runs a [cellexec.Driver], and the app's Drive, whose [cell.Job] it is.
type driver struct {
	engine *Engine
	id     string
	scope  string
	spec   cell.Spec
	dir    *checkpoint.Dir // nil without a CheckpointDir
	RunOptions

	// ctx ends with the job, and its cause says why.
	ctx  context.Context
	fail context.CancelCauseFunc
	wg   sync.WaitGroup
	// stopped is closed when the workers have been told, and done when Run returns.
	stopped, done chan struct{}

	// The state machine may wait for the disk, and the network must not. So events
	// queue up for a goroutine of the driver's. The workers' credit bounds them.
	events cond.Queue[func()]

	mu      sync.Mutex
	changed cond.Var
	host    host
	state   *cellexec.Driver

	// These are for inspect.go. mu guards the first.
	blocked    []*call
	inspecting chan struct{}
	lastSeen   atomic.Pointer[inspect.Job]
}

func newDriver(ctx context.Context, e *Engine, spec cell.Spec, options RunOptions) (_ *driver, err error) {
	switch {
	case spec.Drive == nil:
		return nil, errors.New("the job has no Drive")
	case spec.Resume && spec.CheckpointDir == "":
		return nil, errors.New("the job is to resume, and has no CheckpointDir")
	}
	d := &driver{
		engine: e, spec: spec, RunOptions: options, id: cmp.Or(options.ID, e.NextJobID(spec.App.Name)), scope: e.cfg.Members.Self().Scope,
		stopped: make(chan struct{}), done: make(chan struct{}), inspecting: make(chan struct{}, 1),
	}
	cfg := cellexec.DriverConfig{
		Job: d.id, Node: e.cfg.Net.ID(), Spec: spec, Memory: e.memory.Total(), WaitForRoom: e.cfg.WaitForRoom,
		CheckpointCopies: e.cfg.CheckpointCopies, Store: checkpoint.Scratch, DiskBudget: e.diskBudget, Logger: e.cfg.Logger,
	}
	if spec.CheckpointDir != "" {
		if d.dir, cfg.Resume, err = checkpoint.OpenDir(spec.CheckpointDir, spec.Resume, e.cfg.Logger); err != nil {
			return nil, err
		}
		cfg.Store, cfg.Durable, cfg.DiskBudget = d.dir.Create, true, nil
		if d.KeepFinished {
			cfg.StoreFinished = d.dir.CreateFinished
		}
	} else if err := checkpoint.CheckScratch(e.cfg.Logger); err != nil {
		return nil, err
	}
	d.host = e.newHost(func() { d.enqueue(func() { d.state.Tick() }) })
	cfg.Host = d.host
	if d.state, err = cellexec.NewDriver(cfg); err != nil {
		d.host.Stop()
		d.closeDir(false)
		return nil, err
	}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	return d, nil
}

func (d *driver) closeDir(finished bool) {
	if d.dir == nil {
		return
	}
	var err error
	if finished {
		err = d.dir.Clear(d.KeepFinished)
	}
	if err = errors.Join(err, d.dir.Close()); err != nil { // which does not change the job's outcome
		d.engine.cfg.Logger.Warn("closing the folder of checkpoints", "job", d.id, "error", err)
	}
}

func (d *driver) run() (cell.Report, error) {
	unsubscribe := d.engine.cfg.Members.Subscribe(d.memberChanged)
	d.wg.Go(func() {
		d.runEvents()
		// The end does not wait for Drive, which may be slow to notice.
		unsubscribe()
		d.do(func() {
			d.state.Close()
			d.host.Stop()
		})
		close(d.stopped)
	})
	if d.spec.OnProgress != nil {
		d.wg.Go(d.showProgress)
	}

	var elapsed time.Duration
	err := d.until(d.ctx, call{}, d.state.Started)
	if err == nil {
		err = d.drive()
		elapsed = d.Elapsed()
	}
	if err == nil && d.ctx.Err() == nil {
		d.do(func() { elapsed = d.state.Finish() })
		err = d.until(d.ctx, call{}, d.state.Finished)
	}
	// When the job has failed, Drive's error only repeats the cause.
	if cause := context.Cause(d.ctx); cause != nil {
		err = cause
	}
	d.end(err == nil)

	if err == nil && d.spec.OnProgress != nil {
		err = d.show()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	report := d.state.Report()
	report.Elapsed = elapsed
	return report, err
}

// drive calls the app's Drive. If that calls Goexit, the job ends before the goroutine does.
func (d *driver) drive() error {
	returned := false
	defer func() {
		if !returned {
			d.end(false)
		}
	}()
	err := job.Protect(func() error { return d.spec.Drive(d.ctx, d) })
	returned = true
	return err
}

func (d *driver) end(finished bool) {
	d.fail(errJobEnded)
	d.wg.Wait()
	d.closeDir(finished)
}

// suspend writes a last checkpoint if the job has a folder, and leaves its cells stopped.
func (d *driver) suspend(ctx context.Context) {
	if d.dir == nil {
		return
	}
	d.do(d.state.Suspend)
	if d.until(ctx, call{}, d.state.Suspended) != nil && d.ctx.Err() == nil {
		d.engine.cfg.Logger.Warn("there was no time for a last checkpoint, so --resume goes back to the one before; see --leave-timeout", "job", d.id)
	}
}

// do calls the state machine.
func (d *driver) do(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
	d.changed.Raise()
	d.dispatch()
}

// dispatch follows every call, and acts on its outcome.
func (d *driver) dispatch() {
	if err := d.state.Err(); err != nil {
		d.fail(err)
	}
	if task := d.state.Next(); task != nil {
		d.wg.Go(func() {
			defer d.do(task.Done) // also after a Goexit
			task.Run()
		})
	}
}

// enqueue has the driver's goroutine call the state machine.
func (d *driver) enqueue(event func()) { d.events.Put(event) }

func (d *driver) runEvents() {
	d.events.Drain(d.ctx, func(events []func()) {
		d.do(func() {
			for _, event := range events {
				event()
			}
		})
	})
}

func (d *driver) receive(f job.Frame) {
	f.Payload = bytes.Clone(f.Payload)
	d.enqueue(func() { d.state.Receive(f) })
}

func (d *driver) memberChanged(m discovery.Member) {
	if m.State.Gone() {
		d.enqueue(func() { d.state.Lost(m.ID) })
		return
	}
	works := m.Workers > 0 && m.Scope == d.scope && m.Matches(d.spec.Where)
	if len(d.Only) > 0 {
		works = slices.Contains(d.Only, m.ID)
	}
	if works && m.Away { // it drives another job, and only that one waits for it
		d.enqueue(func() {
			d.state.Lost(m.ID)
			net := d.engine.cfg.Net
			net.Send(m.ID, routing.ChannelJobs, job.End(job.KeyOf(d.id, net.ID())), nil) // it sees no failure when it is back
		})
		return
	}
	d.enqueue(func() { d.state.Join(m.ID, m.Name, works) })
}

func (d *driver) showProgress() {
	defer d.fail(job.ErrGoexit) // otherwise it returns only when the job has ended
	for cond.Sleep(d.ctx, progressEvery) == nil {
		if err := d.show(); err != nil {
			d.fail(err)
		}
	}
}

func (d *driver) show() error {
	return job.Protect(func() error {
		d.spec.OnProgress(d.progress())
		return nil
	})
}

func (d *driver) progress() cell.Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state.Progress()
}
