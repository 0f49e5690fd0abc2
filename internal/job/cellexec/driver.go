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
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// spoolMemory is how much of each of a driver's logs stays in memory.
	spoolMemory = 16 << 20
	// lastReportsWait bounds the wait for the workers' figures once a job is done.
	lastReportsWait = 2 * time.Second
)

// DriverConfig is what a driver needs of its node.
type DriverConfig struct {
	Host job.Host
	Job  string
	Node peer.ID
	// Spec is the job. Its Drive and OnProgress are the owner's business.
	Spec cell.Spec
	// Store takes the checkpoints that go to disk. If it is Durable, it outlives
	// the driver and gets them all.
	Store   checkpoint.Store
	Durable bool
	// Resume is a verified checkpoint to go on from, or nil. The driver closes it.
	Resume checkpoint.File
	// Limits are those of the job's spaces. Zero stands for the default.
	Limits delivery.Limits
	Logger *slog.Logger
}

// Driver runs one job. This file has its course; crew.go follows the workers,
// and generation.go gives them orders. The app's side is in input.go, output.go
// and quiet.go.
type Driver struct {
	cfg    DriverConfig
	env    job.Env
	layout *layout
	err    error
	closed bool

	crew
	chart
	gen *generation
	// ports and orders are the last numbers given out.
	ports, orders uint64

	// begun is set once cells have been given out, and started once Drive may run.
	begun, started bool
	stopwatch      stopwatch
	input          input
	output         output
	quiet          *delivery.Call // what Drive waits for, if it does
	checkpoints
	pacing

	// Drive has returned if finishing is set. Then lastWave asks for the figures.
	finishing, finished bool
	lastWave            uint64
	lastWaveEnd         time.Time

	moves, recoveries int
}

// NewDriver plans a job. Its owner tells it the members of the cluster before
// any other call.
func NewDriver(cfg DriverConfig) (*Driver, error) {
	cfg.Limits = cmp.Or(cfg.Limits, delivery.DefaultLimits)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("job", cfg.Job)
	cfg.Spec.Params = clone(cfg.Spec.Params) // invitations may outlive the call
	d := &Driver{cfg: cfg, env: job.Env{Host: cfg.Host, Job: cfg.Job}}
	d.byID = map[peer.ID]*node{}
	newSpool := func() *spool.Spool { return spool.New(cfg.Spec.CheckpointDir, spoolMemory) }
	d.input = input{journal: newSpool(), digests: newSpool(), next: map[vnode.ID]uint32{}}
	d.output = output{backlog: newSpool(), seen: marks{}, unmarked: marks{}}
	d.base = &snapshot{file: cfg.Resume, heard: marks{}}
	d.latest = d.base

	d.offerStoredParams()
	var err error
	if d.layout, err = planJob(cfg.Spec.App, d.cfg.Spec.Params); err == nil {
		d.chart = newChart(d.layout)
		d.base.costs = d.costs()
		if cfg.Resume != nil {
			err = d.resume()
		}
	}
	if err != nil {
		d.release()
		return nil, err
	}
	d.newGeneration()
	d.env.WakeBy(d.env.Now())
	return d, nil
}

// Err returns why the job has failed, if it has.
func (d *Driver) Err() error { return d.err }

func (d *Driver) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *Driver) ended() bool { return d.err != nil || d.finished || d.closed }

// Started reports whether Drive may begin.
func (d *Driver) Started() bool { return d.started }

// Receive takes a frame. It keeps body, and not head.
func (d *Driver) Receive(from peer.ID, head, body []byte) {
	f, err := job.ReadFrame(from, head, body)
	if n := d.byID[from]; err == nil && !d.ended() && n != nil && n.seat != nil && n.port == f.From.Port {
		d.hear(n, f)
		d.step()
	}
}

// Tick is the call that [Host.WakeAt] asks for.
func (d *Driver) Tick() {
	d.env.Woke()
	d.step()
}

// Next returns a task, or nil. There is one at a time.
func (d *Driver) Next() *job.Task {
	t := d.commitTask
	d.commitTask = nil
	return t
}

// Finish tells the driver that Drive has returned nil.
func (d *Driver) Finish() {
	d.finishing = true
	if d.input.repeating() {
		d.fail(d.otherInput("the input is shorter"))
	}
	d.step()
}

// Finished reports whether the job has succeeded, and its figures are in.
func (d *Driver) Finished() bool { return d.finished }

// Close ends the job on every node. A last task may still have to be done.
func (d *Driver) Close() {
	if d.closed {
		return
	}
	d.closed = true
	for _, id := range d.members {
		d.cfg.Host.Send(id, job.End(d.cfg.Job), nil)
	}
	d.gen.dropArchive()
	d.release()
}

func (d *Driver) release() {
	d.input.journal.Close()
	d.input.digests.Close()
	d.output.backlog.Close()
	d.base.close()
}

// step ends every call: it does all that the call has made possible.
func (d *Driver) step() {
	for again := true; again && !d.ended(); {
		again = d.follow() || d.takeIn() || d.feed() || d.gen.outbox.flush(d.gen.proc) ||
			d.finish() || d.operate() || d.poll()
	}
}

// finish brings the figures up to date. The job is done, so a worker that does
// not answer costs no more than its figures.
func (d *Driver) finish() bool {
	if !d.finishing || d.lastWave == 0 && d.output.unproven {
		return false
	}
	if d.lastWave == 0 {
		d.lastWave, d.lastWaveEnd = d.sendWave(orderReport, (*node).present), d.env.Now().Add(lastReportsWait)
	}
	if d.finished = d.answered(d.lastWave) || d.env.Passed(d.lastWaveEnd); !d.finished {
		return false
	}
	// One that died during a recovery may not have timed out yet.
	for _, n := range d.where((*node).pending) {
		n.failed = n.failed || n.arrived && d.env.Passed(n.invitedAt.Add(stragglerWait))
	}
	return true
}

// Progress returns a view of the job.
func (d *Driver) Progress() cell.Progress {
	p := cell.Progress{
		Job: d.cfg.Job, Waiting: d.gen.waiting, Total: d.layout.work, Unit: d.layout.Unit,
		Checkpoints: d.taken, Recoveries: d.recoveries,
	}
	left := 0.0
	counts := make([]int, len(d.nodes))
	for _, c := range d.cells {
		if left += c.Work; c.Node != placement.Nowhere {
			counts[c.Node]++
		}
	}
	p.Done = max(p.Total-left, 0)
	for _, i := range d.arrivals {
		n := d.nodes[i]
		total := n.total()
		p.Nodes = append(p.Nodes, cell.NodeReport{
			Name: n.name, Leaving: n.leaving, Left: n.left, Failed: n.failed,
			Cells: counts[i], Tasks: total.Handled, Work: total.Work, BytesIn: total.BytesIn,
		})
	}
	return p
}

// Report returns the account of the job so far.
func (d *Driver) Report() cell.Report {
	return cell.Report{
		Job: d.cfg.Job, Elapsed: d.Elapsed(), Moves: d.moves, Nodes: d.Progress().Nodes,
		Checkpoints: d.taken, Recoveries: d.recoveries, Resumed: d.cfg.Resume != nil,
	}
}

// Elapsed is [cell.Job.Elapsed].
func (d *Driver) Elapsed() time.Duration { return d.stopwatch.read(d.env.Now()) }

// stopwatch has the time that Drive has run, in this run and those before.
type stopwatch struct {
	before time.Duration
	since  time.Time // zero while it stands
}

func (s stopwatch) read(now time.Time) time.Duration {
	if s.since.IsZero() {
		return s.before
	}
	return s.before + now.Sub(s.since)
}
