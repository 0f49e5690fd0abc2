package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

const taskFaults = 20

// The heads of the messages. A driver is a process of its own, and goodbyeHead stands for the news of its exit.
var orderHead, reportHead, goodbyeHead = []byte{1}, []byte{2}, []byte{3}

// taskLoad is one job of tasks, on hosts that have their real arbiters. When its driver goes,
// another goes on from the saved results: as the same job if it is detached, and otherwise as a new one.
type taskLoad struct {
	*sharingLoad
	total    int64
	detached bool
	needs    taskexec.Needs
	// longest is the most that a task takes. Most take far less.
	longest time.Duration
	// killer is the task that kills its hosts, or -1. It has killed kills under the present driver.
	killer int64
	kills  int

	drivers []*taskDriver // the last is the present one
	workers []*taskWorker // all that there ever were
	// runs has each task's last.
	runs map[int64]*taskRun
	// givenUp has the nodes that a driver has taken for failed. Their tasks run elsewhere too.
	givenUp map[*node]bool
}

func newTaskLoad(w *world) workload {
	t := &taskLoad{
		sharingLoad: newSharingLoad(w), total: 20 + w.rng.Int64N(300), detached: w.oneIn(2), killer: -1, runs: map[int64]*taskRun{}, givenUp: map[*node]bool{},
		longest: pick(w, 20*time.Millisecond, 3*time.Second, 40*time.Second),
		needs:   taskexec.Needs{CPUs: pick(w, 1, 1, 2), Memory: pick[int64](w, 0, 0, hostMemory/2)},
	}
	if t.needs.CPUs > 1 {
		t.cores = 2 + w.rng.IntN(3)
	}
	if w.harsh && w.oneIn(3) {
		t.killer = w.rng.Int64N(t.total)
	}
	return t
}

func (t *taskLoad) driver() *taskDriver { return t.drivers[len(t.drivers)-1] }

func (t *taskLoad) run() {
	t.pass(t.upTo(2 * time.Second))
	for !slices.ContainsFunc(t.living, (*node).joined) {
		t.pass(t.latency)
	}
	t.startDriver(nil)
	for i := 0; i < taskFaults && !t.finished(); i++ {
		switch d := t.driver(); {
		case t.oneIn(8):
			d.node.do(func() { d.do(func() { d.SetPaused(t.oneIn(2)) }) })
		case t.detached && t.harsh && t.oneIn(10): // as when its host is wrongly taken for failed
			if t.startDriver(d); t.driver() != d {
				t.reach("two drivers of one job")
			}
			d.node.after(t.upTo(20*time.Second), func() { d.close(t.oneIn(2)) })
		case t.oneIn(4) && !d.node.dead:
			t.inject(d.node)
		default:
			t.inject(pick(t.world, t.living...))
		}
		t.pass(t.upTo(pick(t.world, t.latency, t.longest, 4*time.Second)))
	}
	t.heal()
	t.pass(leaveTimeout)
	t.addHost() // the last may be the one that only drives
	t.addHost()
	d := t.driver()
	d.node.do(func() { d.do(func() { d.SetPaused(false) }) })
	t.await(progressLimit, func() string {
		if t.finished() {
			return ""
		}
		return fmt.Sprintf("the driver on %v has %d of %d results, and waits for %q", t.driver().node, len(t.driver().taken), t.total, t.driver().Inspect(0).Waiting)
	})
	t.await(progressLimit, func() string {
		for _, w := range t.workers {
			if !w.node.dead && (!w.Ended() || len(w.Running()) > 0 || w.memory.Used() > 0) {
				return fmt.Sprintf("the worker on %v has not ended", w.node)
			}
		}
		return ""
	})
}

func (t *taskLoad) finished() bool {
	return int64(len(t.driver().saved)) == t.total && t.driver().closed
}

// post sends a message in a flow, or to the node itself.
func (t *taskLoad) post(from, to *node, head, body []byte) {
	if from == to {
		from.after(time.Millisecond, func() { t.load.receive(to, from, head, body) })
	} else {
		from.send(to, 0, head, body)
	}
}

func inputOf(seq int64) []byte { return fmt.Append(nil, seq) }

// replace starts the next driver, a little after one has gone.
func (t *taskLoad) replace(d *taskDriver) {
	t.after(t.upTo(3*time.Second), func() {
		if t.driver() == d && !t.finished() {
			t.startDriver(d)
		}
	})
}

func (t *taskLoad) driverOn(n *node, job string) *taskDriver {
	i := slices.IndexFunc(t.drivers, func(d *taskDriver) bool { return d.node == n && !d.closed && (job == "" || job == d.job) })
	if i < 0 {
		return nil
	}
	return t.drivers[i]
}

func (t *taskLoad) receive(n, from *node, head, body []byte) {
	var order taskexec.Order
	var report taskexec.Report
	if slices.Equal(head, goodbyeHead) {
		for _, w := range t.workersOn(n) {
			w.do(func() { w.Lost(from.id) })
		}
	} else if slices.Equal(head, orderHead) && rpc.Unmarshal(body, &order) == nil {
		t.note("%v is ordered by %v: %+v", n, from, order)
		t.takeOrder(n, from, order)
	} else if rpc.Unmarshal(body, &report) != nil {
		t.violate(tasksOnce, "%v cannot read a message of %v", n, from)
	} else if d := t.driverOn(n, report.Job); d != nil {
		t.note("%v hears from %v: %+v", n, from, report)
		if len(report.Returned) > 0 {
			t.reach("task given back")
		}
		if report.Slots > 0 && len(report.Started) > 0 {
			t.reach("tasks of an earlier driver taken over")
		}
		d.do(func() { d.Receive(from.id, report) })
	}
}

func (t *taskLoad) found(n, other *node) {
	if t.sharingLoad.found(n, other); t.driverOn(n, "") != nil {
		d := t.driverOn(n, "")
		d.do(func() { d.join(other) })
	}
}

func (t *taskLoad) lost(n, other *node) {
	t.sharingLoad.lost(n, other)
	if d := t.driverOn(n, ""); d != nil {
		if !slices.ContainsFunc(t.workers, func(w *taskWorker) bool { return w.node == other && w.victim }) {
			d.losses++
		}
		t.givenUp[other] = t.givenUp[other] || !n.remote(other).left
		d.do(func() { d.Lost(other.id, !n.remote(other).left) })
	}
	for _, w := range t.workersOn(n) {
		w.do(func() { w.Lost(other.id) })
	}
}

func (t *taskLoad) leave(n *node, limit time.Duration) {
	if d := t.driverOn(n, ""); d != nil {
		d.close(t.detached)
		t.replace(d)
	}
	for _, w := range t.workersOn(n) {
		w.do(w.Leave)
	}
	t.departIfDone(n)
	n.after(limit, func() {
		for _, w := range t.workersOn(n) {
			t.excuse(func(r *taskRun) bool { return r.worker == w })
			w.do(w.Quit)
		}
	})
}

func (t *taskLoad) departIfDone(n *node) {
	if n.leaving && !n.departing && len(t.workersOn(n)) == 0 {
		n.depart()
	}
}

func (t *taskLoad) ended(n *node) {
	t.excuse(func(r *taskRun) bool { return r.worker.node == n && !n.departing })
	if d := t.driverOn(n, ""); d != nil {
		d.closed = true
		t.replace(d)
	}
}

// excuse allows tasks to start once more.
func (t *taskLoad) excuse(match func(*taskRun) bool) {
	for r := range maps.Values(t.runs) {
		r.excused = r.excused || match(r)
	}
}
