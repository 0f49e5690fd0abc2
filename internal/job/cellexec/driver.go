package cellexec

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// spoolMemory is how much of each of a driver's logs stays in memory, if that is ample.
	spoolMemory = 16 << 20
	// lastReportsWait bounds the wait for the workers' figures once a job is done.
	lastReportsWait = 2 * time.Second
)

// DriverConfig is what a driver needs of its node.
type DriverConfig struct {
	Host job.Host
	Job  string
	Node peer.ID
	// Spec is the job. The driver's owner calls its Drive and OnProgress.
	Spec cell.Spec
	// WaitForRoom has the job wait if no node can run it or the nodes cannot hold it.
	// Otherwise that fails a job whose cells have yet to be placed.
	WaitForRoom bool
	// CheckpointCopies is [checkpoint.Schedule.Copies].
	CheckpointCopies int
	// Memory is the budget of the driver's node, in bytes. Zero stands for an ample one.
	Memory int64
	// Store takes the checkpoints that go to disk. If it is Durable, it outlives the driver.
	Store   checkpoint.Store
	Durable bool
	// StoreFinished, if set beside a Durable Store, takes the record of the job once it has succeeded.
	StoreFinished checkpoint.Store
	// DiskBudget returns the bytes that a checkpoint may take in the Store if it is safe
	// in memory too. Nil stands for no limit.
	DiskBudget func() int64
	// Resume is a verified checkpoint to go on from, the record of a finished job, or nil.
	// The driver closes it.
	Resume checkpoint.File
	// Limits are those of the job's spaces. Zero stands for the default.
	Limits delivery.Limits
	Logger *slog.Logger
}

// Driver runs one job.
type Driver struct {
	cfg     DriverConfig
	env     job.Env
	layout  *layout
	members *job.Members
	placer  *placement.Placer
	gen     *generation
	input   input
	output  output
	quiet   *delivery.Call // the call of Quiet that Drive waits for, if any
	checkpoints

	stage  stage
	err    error
	closed bool
	// replaying is set if the job had finished in an earlier run; see driver_finished.go.
	replaying bool
	// historyLost says why the history is no longer kept, if it is not; see driver_history.go.
	historyLost error
	// placedOnce is set once cells have first been given to workers.
	placedOnce bool
	// lastOrder is the last number that an order or a wave of polls was given.
	lastOrder uint64
	moves     int

	// Drive's time is earlier, from the runs before this one, plus the time since startedAt.
	earlier   time.Duration
	startedAt time.Time
	// droveFor is Drive's time when it returned.
	droveFor time.Duration
	// lastWave asks for the final figures, which are awaited until lastWaveEnd.
	lastWave    uint64
	lastWaveEnd time.Time
}

// stage is how far the job has come as a whole. Each generation has a [phase] of its own.
type stage int

const (
	stageStarting   stage = iota // the cells are yet to be placed
	stageDriving                 // Drive may run
	stageVerifying               // Drive has returned, but cells have output to repeat; see output.unverified
	stageCollecting              // the workers have been asked for their final figures
	stageRecording               // the record of the finished job is being written
	stageFinished
)

// NewDriver plans a job. Its owner tells it the members of the cluster before
// any other call.
func NewDriver(cfg DriverConfig) (*Driver, error) {
	cfg.Limits, cfg.Memory = cmp.Or(cfg.Limits, delivery.DefaultLimits), cmp.Or(cfg.Memory, placement.MaxBytes)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("job", cfg.Job)
	cfg.Spec.Params = clone(cfg.Spec.Params) // invitations may outlive the call
	d := &Driver{cfg: cfg, env: job.NewEnv(cfg.Host, cfg.Job, cfg.Node)}
	d.members = job.NewMembers(&d.env, cfg.Node, d.invitation)
	d.members.SetTerms(job.Terms{Priority: cfg.Spec.Priority, NoGang: cfg.Spec.NoGang})
	newSpool := func() *spool.Spool { return spool.New(cfg.Spec.CheckpointDir, inPassing(spoolMemory, cfg.Memory)) }
	d.input = input{journal: newSpool(), digests: newSpool(), sources: map[spool.Position]*source{}}
	d.output = output{backlog: newSpool(), seen: marks{}, unlogged: marks{}}
	d.schedule = checkpoint.Schedule{
		Env: &d.env, Every: cfg.Spec.CheckpointEvery, Copies: cfg.CheckpointCopies,
		Destination: func() checkpoint.Destination { return d.destination(false) },
	}
	d.base = &snapshot{file: cfg.Resume, output: marks{}}
	d.latest = d.base

	prepare := d.plan
	if cfg.Resume != nil {
		prepare = d.resume
	}
	if err := job.Protect(prepare); err != nil {
		d.release()
		return nil, err
	}
	d.newGeneration("", "")
	d.env.WakeBy(d.env.Now())
	return d, nil
}

// plan asks the app for its cells and their first costs.
func (d *Driver) plan() error {
	l, err := newLayout(d.cfg.Spec.App, d.cfg.Spec.Params)
	if err != nil {
		return err
	}
	if err := d.checkOwnMemory(l); err != nil {
		return err
	}
	d.base.costs = make([]placement.Cell, 0, l.cells.Len())
	for id := range l.cells.All() {
		d.base.costs = append(d.base.costs, placementCost(l.Cost(id)))
	}
	d.layout = l
	d.placer = placement.NewPlacer(placement.Grid{Rows: l.Rows, Cols: l.Cols, Scatter: l.Scatter}, d.base.costs, d.overhead, d.members)
	if l.Timed {
		d.placer.GoByLoads()
	}
	return nil
}

// Err returns why the job has failed, if it has.
func (d *Driver) Err() error { return d.err }

func (d *Driver) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *Driver) ended() bool { return d.err != nil || d.Finished() || d.closed }

// Started reports whether Drive may begin.
func (d *Driver) Started() bool { return d.stage >= stageDriving }

// Tick is the call that [job.Host.WakeAt] asks for.
func (d *Driver) Tick() {
	d.env.Woke()
	d.step()
}

// Next returns a task, or nil. There is one at a time.
func (d *Driver) Next() *job.Task {
	t := d.diskTask
	d.diskTask = nil
	return t
}

// Finish tells the driver that Drive has returned nil, and returns the time that it took.
func (d *Driver) Finish() time.Duration {
	if d.replaying {
		d.earlier = d.base.elapsed
	}
	d.stage, d.droveFor = max(d.stage, stageVerifying), d.Elapsed()
	if d.input.repeating() {
		d.fail(d.otherInput("the input is shorter"))
	}
	d.step()
	return d.droveFor
}

// Finished reports whether the job has succeeded, and its figures are in.
func (d *Driver) Finished() bool { return d.stage == stageFinished }

// Close ends the job on every node. A last task may still have to be done.
func (d *Driver) Close() {
	if !d.closed {
		d.closed = true
		d.dropDiskWrite()
		d.members.EndJob()
		d.release()
	}
}

func (d *Driver) release() {
	d.input.journal.Close()
	d.input.digests.Close()
	d.output.backlog.Close()
	d.base.close()
}

// step ends every call: it does all that the call has made possible. Each of the
// functions reports whether it did anything.
func (d *Driver) step() {
	for again := true; again && !d.ended(); {
		again = d.pollSpace() || d.receiveFromSpace() || d.feed() || d.gen.outbox.Flush(d.gen.space) ||
			d.collectFigures() || d.recordFinished() || d.advanceDiskWrite() || d.operate() || d.detectQuiet()
	}
}

// collectFigures asks the workers for their final reports. The job is done, so a
// worker that does not answer costs no more than its figures.
func (d *Driver) collectFigures() bool {
	if d.stage == stageVerifying && !d.output.unverified {
		d.stage, d.lastWave, d.lastWaveEnd = stageCollecting, d.sendWave(orderReport, (*job.Member).Active), d.env.Now().Add(lastReportsWait)
	}
	if d.stage != stageCollecting || !d.answered(d.lastWave) && !d.env.Passed(d.lastWaveEnd) {
		return false
	}
	// A node that died during a recovery may not have timed out yet.
	for _, m := range d.members.Where((*job.Member).Pending) {
		if d.env.Passed(m.InvitedAt.Add(job.StragglerWait)) {
			d.members.SetState(m, job.Failed)
		}
	}
	d.beginRecord()
	return true
}

// Progress returns a view of the job.
func (d *Driver) Progress() cell.Progress {
	_, waiting := d.state()
	p := cell.Progress{
		Job: d.cfg.Job, Waiting: waiting, Total: d.layout.work, Unit: d.layout.Unit,
		Checkpoints: d.checkpointCount(), Unsaved: d.unsaved, Recoveries: d.schedule.Recoveries,
	}
	left := 0.0
	cells := make([]int, len(d.members.All))
	for _, c := range d.placer.Cells {
		if left += c.Work; c.Node != placement.Nowhere {
			cells[c.Node]++
		}
	}
	p.Done = max(p.Total-left, 0)
	for _, m := range d.members.Arrived {
		total := m.Total()
		p.Nodes = append(p.Nodes, cell.NodeReport{
			Name: m.Name, Leaving: m.Leaving, Left: m.State == job.Left, Failed: m.State == job.Failed,
			Cells: cells[m.Index], Tasks: total.Tasks, Work: total.Work, BytesIn: total.BytesIn,
		})
	}
	return p
}

// Report returns the account of the job so far.
func (d *Driver) Report() cell.Report {
	return cell.Report{
		Job: d.cfg.Job, Elapsed: d.Elapsed(), Moves: d.moves, Nodes: d.Progress().Nodes,
		Checkpoints: d.checkpointCount(), Unsaved: d.unsaved, Recoveries: d.schedule.Recoveries, Resumed: d.cfg.Resume != nil,
	}
}

// Elapsed is [cell.Job.Elapsed].
func (d *Driver) Elapsed() time.Duration {
	if d.startedAt.IsZero() {
		return d.earlier
	}
	return d.earlier + d.env.Now().Sub(d.startedAt)
}
