package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/balance"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// lastReportsWait bounds the wait for the workers' figures once a job is done.
const lastReportsWait = 2 * time.Second

// driver runs one job. This file has its course; crew.go follows the workers,
// command.go gives them orders, placement.go and rebalance.go decide where the
// cells go, and job.go is the app's side.
type driver struct {
	engine *Engine
	id     string
	spec   cell.Spec
	layout *layout
	space  *vnode.Space
	port   uint64

	// ctx ends with the job, and its cause says why.
	ctx  context.Context
	fail context.CancelCauseFunc
	wg   sync.WaitGroup
	done chan struct{} // closed when Run returns

	mu      sync.Mutex
	changed signal.Signal
	invited map[peer.ID]*invitation
	crew    []*member // in order of arrival
	// cells is in the order of the balancer's curve, and refers to crew by index.
	cells    []balance.Cell
	curve    []int    // the ID of each of cells
	position []int    // the inverse of curve
	tasks    []uint64 // by ID, the age of what cells says
	orders   uint64
	waiting  string
	rebalancing
	input input
}

func newDriver(ctx context.Context, e *Engine, spec cell.Spec) (*driver, error) {
	if spec.Drive == nil {
		return nil, errors.New("the job has no Drive")
	}
	spec.Params = bytes.Clone(spec.Params) // invitations may outlive the call
	l, err := planJob(spec.App, spec.Params)
	if err != nil {
		return nil, err
	}
	d := &driver{
		engine: e, spec: spec, layout: l,
		id:      spec.App.Name + "-" + strings.ToLower(rand.Text()[:6]),
		done:    make(chan struct{}),
		invited: map[peer.ID]*invitation{},
		curve:   balance.Curve(l.Rows, l.Cols, l.Scatter),
	}
	d.cells = make([]balance.Cell, len(d.curve))
	d.position, d.tasks = make([]int, len(d.curve)), make([]uint64, len(d.curve))
	for i, id := range d.curve {
		cost := l.firstCost(vnode.ID(id))
		d.cells[i], d.position[id] = balance.Cell{Bytes: cost.Bytes, Work: cost.Work, Node: balance.Nowhere}, i
	}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	return d, nil
}

func (d *driver) run() (cell.Report, error) {
	sp, err := d.engine.cfg.Spaces.Create()
	if err != nil {
		return cell.Report{}, err
	}
	d.space, d.port = (*vnode.Space)(sp), sp.Endpoint().Port
	unsubscribe := d.engine.cfg.Members.Subscribe(d.memberChanged)
	// The end does not wait for Drive, which may be slow to notice.
	d.wg.Go(func() {
		<-d.ctx.Done()
		unsubscribe()
		d.sendEnd()
		sp.Discard()
	})
	d.spawn(d.watch)
	d.spawn(d.readReports)
	if d.spec.OnProgress != nil {
		d.spawn(d.showProgress)
	}

	elapsed, err := d.conduct()
	// When the job has failed, Drive's result is at best an echo of the cause.
	if cause := context.Cause(d.ctx); cause != nil {
		err = cause
	}
	if err == nil {
		d.collectLastReports()
	}
	d.fail(errJobEnded)
	d.wg.Wait()

	last := d.progress()
	if err == nil && d.spec.OnProgress != nil {
		err = d.show(last)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return cell.Report{Job: d.id, Elapsed: elapsed, Moves: d.moves, Nodes: last.Nodes}, err
}

func (d *driver) conduct() (time.Duration, error) {
	if err := d.space.Assume(d.ctx, vnode.Of(cell.Driver)); err != nil {
		return 0, err
	}
	if err := d.placeCells(); err != nil {
		return 0, err
	}
	d.spawn(d.keepBalanced)
	start := time.Now()
	err := d.drive()
	return time.Since(start), err
}

// drive runs the app's part. A panic there must not take the node down, and with
// it the cells of other jobs.
func (d *driver) drive() (err error) {
	defer catch(&err)
	return d.spec.Drive(d.ctx, newJob(d))
}

// spawn runs f, whose error fails the job.
func (d *driver) spawn(f func() error) {
	d.wg.Go(func() {
		if err := f(); err != nil {
			d.fail(err)
		}
	})
}

func (d *driver) sendEnd() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for node, inv := range d.invited {
		if !inv.gone {
			d.engine.tell(node, notice{Kind: noticeEnd, Job: d.id})
		}
	}
	d.invited = nil
}

// collectLastReports brings the figures up to date. The job is done, so a
// worker that does not answer costs no more than its figures.
func (d *driver) collectLastReports() {
	ctx, cancel := context.WithTimeout(d.ctx, lastReportsWait)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.wave(ctx, orderReport); err != nil {
		d.engine.log.Warn("the figures of a job are incomplete", "job", d.id, "error", err)
	}
}

func (d *driver) showProgress() error {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := d.show(d.progress()); err != nil {
				return err
			}
		case <-d.ctx.Done():
			return nil
		}
	}
}

func (d *driver) show(p cell.Progress) (err error) {
	defer catch(&err)
	d.spec.OnProgress(p)
	return nil
}

func (d *driver) progress() cell.Progress {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := cell.Progress{Job: d.id, Waiting: d.waiting, Total: d.layout.work, Unit: d.layout.Unit}
	var left float64
	for _, c := range d.cells {
		left += c.Work
	}
	p.Done = max(p.Total-left, 0)
	counts := d.cellCounts()
	for i, m := range d.crew {
		if m.ready() {
			p.Nodes = append(p.Nodes, cell.NodeReport{
				Name: m.Name, Leaving: m.leaving, Left: m.retired || m.gone && !m.involved,
				Cells: counts[i], Tasks: m.Handled, Work: m.Work, BytesIn: m.BytesIn,
			})
		}
	}
	return p
}

// remoteError is a worker's error, of which only the text and one kind travel.
type remoteError struct {
	node string
	notice
}

func (e *remoteError) Error() string { return fmt.Sprintf("node %s: %s", e.node, e.notice.Error) }

func (e *remoteError) Is(target error) bool { return e.Memory && target == cell.ErrMemory }
