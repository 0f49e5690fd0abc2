package sim

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// host gives one driver or worker its clock, network and timer.
type host struct {
	load  *jobLoad
	node  *node
	tick  func()
	alarm int // counts the requests, as only the last holds
}

func (h *host) Now() time.Time { return time.Unix(1e9, 0).Add(h.load.now) }

func (h *host) Dial(to peer.ID) delivery.Conn {
	far := h.load.node(to)
	conn := h.node.conn(far)
	outlet := conn.Outlet
	conn.Outlet = delivery.OutletFunc(func(rec *flow.Record) {
		head, _ := rec.Open()
		h.load.delayCut(h.node.remote(far).via, head[1:])
		outlet.Send(rec)
	})
	return conn
}

func (h *host) WakeAt(t time.Time) {
	h.alarm++
	alarm := h.alarm
	h.node.after(max(t.Sub(h.Now()), 0), func() {
		if h.alarm == alarm {
			h.tick()
		}
	})
}

// jobNode does for a node's workers what package engine does.
type jobNode struct {
	load       *jobLoad
	node       *node
	zone       string
	cores      int
	taskTime   time.Duration // nodes differ in speed
	holds      int           // how many cells its memory has room for
	memory     int64
	budget     *job.Budget
	workers    []worker
	leaveLimit time.Duration // the time that its leave has
	driven     int           // the attempts that it has driven

	handlers     int  // tasks that have a core
	inBackground bool // whether the one task that needs none is running
	open         int  // cells that are made and not closed
	order        seenOrder
}

type worker struct {
	*cellexec.Worker
	job   string
	key   job.Key
	terms *job.Terms
}

func (j *jobLoad) start(n *node) {
	c := &jobNode{load: j, node: n, zone: fmt.Sprint("zone", j.rng.IntN(j.zones)), cores: 1 + j.rng.IntN(3), holds: 100 * maxCells}
	c.taskTime = j.taskTime / pick[time.Duration](j.world, 1, 1, 2, 5)
	switch {
	case j.healed:
	case j.attached && j.oneIn(3):
		c.cores, c.holds, n.traits.DriverWait = 0, 0, driverWait
	case j.oneIn(8):
		c.cores, c.holds = 0, 0
	case j.tight:
		c.holds = 1 + j.rng.IntN(int(j.app.cells()))
	}
	const perCell, perNode = 1 << 10, 4 << 10 // at least the runtime's bookkeeping
	c.memory = jobOverhead + inputCredit + perNode + int64(c.holds)*(j.app.cellBytes+perCell)
	c.budget, n.workers = job.NewBudget(c.memory), c.cores
	j.note("%v is in %s, with %d cores and room for %d cells", n, c.zone, c.cores, c.holds)
	j.jobNodes = append(j.jobNodes, c)
}

func (c *jobNode) receive(from *node, f job.Frame) {
	i := slices.IndexFunc(c.workers, func(w worker) bool { return w.key == f.Job })
	if i < 0 && f.Kind == job.KindInvite {
		i, c.workers = len(c.workers), append(c.workers, c.newWorker(f.ID, from))
	}
	if i < 0 {
		return
	}
	if w := c.workers[i]; f.Kind != job.KindTerms {
		w.Receive(&f)
	} else if terms, err := job.ReadTerms(f.Payload); err != nil {
		c.load.violate(onceInOrder, "%v cannot read the job's terms: %v", c.node, err)
	} else {
		*w.terms = terms
		w.SetStanding(job.Standing{Paused: terms.Paused})
	}
	c.step()
}

func (c *jobNode) newWorker(id string, driver *node) worker {
	h, key := &host{load: c.load, node: c.node}, job.KeyOf(id, driver.id)
	if slices.ContainsFunc(c.workers, func(w worker) bool { return w.job == id }) {
		c.load.reach("worker of two drivers of one job")
	}
	w := cellexec.NewWorker(cellexec.WorkerConfig{
		Host: h, Runner: runner{c}, Job: id, Driver: driver.id, Zone: c.zone, Machine: fmt.Sprint(c.node.machine),
		Workers: c.cores, Memory: c.budget, Limits: c.load.limits, Logger: c.load.logger(c.node),
		App: func(string) (cell.App, bool) { return c.app(key), true },
	})
	h.tick = func() {
		w.Tick()
		c.watchPressure(w)
		c.step()
	}
	added := worker{w, id, key, &job.Terms{}}
	c.askToLeave(added)
	return added
}

// runner is the way from a handler to its worker.
type runner struct{ *jobNode }

func (r runner) Enter(f func(recalled bool) (more bool)) {
	f(false)
	r.step()
}

func (runner) Poll() {}

// askToLeave lets a leaver work on for the job that it drives.
func (c *jobNode) askToLeave(w worker) {
	if c.node.leaving && (!c.load.drivenFrom(c.node) || c.load.driver.key != w.key) {
		w.Leave(c.leaveLimit)
	}
}

// step follows every call of a worker.
func (c *jobNode) step() {
	for _, w := range c.workers {
		for c.startTask(w) {
		}
	}
	c.workers = filter(c.workers, func(w worker) bool { return !w.Idle() })
	busy := slices.ContainsFunc(c.workers, func(w worker) bool { return w.Waiting() != "" })
	if c.node.leaving && !busy && !c.load.drivenFrom(c.node) {
		c.node.depart()
	}
}

func (c *jobNode) startTask(w worker) bool {
	onCore := c.handlers < c.cores && !w.terms.Paused
	if !onCore && c.inBackground {
		return false
	}
	t := w.Next(onCore)
	if t == nil {
		return false
	}
	if onCore {
		c.handlers++
	} else {
		c.inBackground = true
	}
	c.load.runTask(c.node, t, func() {
		if onCore {
			c.handlers--
		} else {
			c.inBackground = false
		}
		c.step()
	})
	return true
}

// runTask runs a task at some moment of the time that it takes.
func (j *jobLoad) runTask(n *node, t *job.Task, then func()) {
	half := j.jobNodes[n.index].taskTime / 2
	if j.oneIn(100) {
		half *= 10
	}
	n.after(j.upTo(half), func() {
		t.Run()
		if j.cellErr != nil {
			j.violate(j.promiseAtStake(), "on %v, %v", n, j.cellErr)
		}
		n.after(j.upTo(half), func() {
			t.Done()
			then()
		})
	})
}

func (c *jobNode) app(key job.Key) cell.App {
	a, overhead := c.load.app, int64(jobOverhead)
	if a.floods {
		overhead = 0
	}
	return cell.App{Name: "test", Plan: func([]byte) (cell.Plan, error) {
		return cell.Plan{
			Rows: a.rows, Cols: a.cols, Overhead: overhead,
			Cost: func(vnode.ID) cell.Cost { return a.cost(0) },
			New: func(id vnode.ID) cell.Cell {
				c.open++
				watched := &watchedCell{testCell: testCell{app: a, id: id}, jobNode: c, job: key}
				if a.rankLike {
					return struct {
						cell.Cell
						cell.Coster
						io.Closer
					}{watched, watched, watched}
				}
				return watched
			},
		}, nil
	}}
}

// watchedCell tells the simulator of a cell's faults, which the runtime would keep
// to itself if the cell's generation is over.
type watchedCell struct {
	testCell
	jobNode *jobNode
	job     job.Key
	closed  bool
}

// turn has the methods of the runtime's context that a rank uses.
type turn interface {
	Flush() bool
	Next(cell.Cost) (cell.Message, bool)
}

func (c *watchedCell) Handle(ctx cell.Context, msg cell.Message) error {
	j := c.jobNode.load
	j.note("on %v, cell %d handles tag %d from %d", c.jobNode.node, c.id, msg.Tag, slot(msg.From))
	j.handled++
	c.mustBeOpen()
	if err := c.testCell.Handle(ctx, msg); err != nil {
		j.cellErr = err
	}
	if j.app.rankLike && j.oneIn(3) {
		j.reach("sends in the middle of a handler")
		ctx.(turn).Flush()
	} else if j.app.rankLike && j.oneIn(2) {
		if next, ok := ctx.(turn).Next(c.Cost()); ok {
			j.reach("handlers chained")
			return c.Handle(ctx, next)
		}
	}
	return nil
}

func (c *watchedCell) AppendBinary(b []byte) ([]byte, error) {
	c.mustBeOpen()
	saved := c.testCell
	c.jobNode.load.onSave(&saved)
	if o := &c.jobNode.order; o.job == c.job {
		o.encoded = append(o.encoded, &saved)
	}
	return saved.AppendBinary(b)
}

func (c *watchedCell) Close() error {
	c.mustBeOpen()
	c.closed = true
	c.jobNode.open--
	return nil
}

func (c *watchedCell) mustBeOpen() {
	if c.closed {
		c.jobNode.load.cellErr = fmt.Errorf("cell %d is called after it was closed", c.id)
	}
}
