package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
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

// taskDriver does for a driver what package taskengine does.
type taskDriver struct {
	*taskexec.Driver
	load *taskLoad
	node *node
	job  string
	// saved is its journal, and taken has the tasks whose results it has had.
	saved     []taskexec.Result
	taken     map[int64]bool
	submitted int64
	// losses counts the workers that it has lost, but for the killer's victims.
	losses          int
	reading, closed bool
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

// startDriver goes on from the journal of the driver before, once a free node has joined.
func (t *taskLoad) startDriver(before *taskDriver) {
	candidates := filter(t.living, func(n *node) bool {
		return !n.leaving && !n.stopped && !slices.ContainsFunc(t.drivers, func(d *taskDriver) bool { return d.node == n && !d.closed })
	})
	if len(candidates) == 0 {
		t.addHost()
	}
	// Unless something fails, a detached job is handed over, and only to a node that is in touch.
	handedOver := before != nil && t.detached && !t.harsh && !before.node.dead
	ready := func(n *node) bool { return n.joined() && (!handedOver || slices.Contains(n.members(), before.node)) }
	if candidates = filter(candidates, ready); len(candidates) == 0 {
		t.replace(before)
		return
	}
	n := pick(t.world, candidates...)
	d := &taskDriver{load: t, node: n, job: "job", taken: map[int64]bool{}}
	if !t.detached {
		d.job = fmt.Sprint("job", len(t.drivers))
	}
	t.note("%v drives %s", n, d.job)
	t.drivers, t.kills = append(t.drivers, d), 0
	d.Driver = taskexec.NewDriver(taskexec.DriverConfig{
		Job: d.job, WaitForRoom: before != nil, Invitation: taskexec.Invitation{App: "app", Needs: t.needs, Detached: t.detached},
		Clock: &skewedClock{load: t.sharingLoad, host: t.hosts[n.index], do: n.do, tick: func() { d.do(func() {}) }},
		Send:  func(to peer.ID, o taskexec.Order) { t.post(n, t.node(to), orderHead, rpc.Marshal(o)) },
	})
	if before != nil {
		t.reach("tasks resumed")
		d.replay(before.saved)
	}
	n.do(func() {
		d.do(func() {
			for _, m := range n.members() {
				d.join(m)
			}
		})
	})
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

func (d *taskDriver) replay(saved []taskexec.Result) {
	d.saved = slices.Clone(saved)
	for _, r := range saved {
		d.Replay(r)
		d.Consumed(1, r.Size())
		d.taken[r.Seq], d.submitted = true, max(d.submitted, r.Seq+1)
	}
	var unfinished []taskexec.Task
	for seq := range d.submitted {
		if !d.taken[seq] {
			unfinished = append(unfinished, taskexec.Task{Seq: seq, Input: inputOf(seq)})
		}
	}
	d.Resume(unfinished)
}

// join keeps the killer from the driver's own node, where its crashes would be forgotten.
func (d *taskDriver) join(m *node) { d.Join(m.id, m.String(), m != d.node || d.load.killer < 0) }

// do calls the driver, and acts on the outcome.
func (d *taskDriver) do(call func()) {
	if d.closed {
		return
	}
	t := d.load
	call()
	// The input comes in bursts, so a new driver hears of tasks that it has yet to read.
	if d.submitted < t.total && d.HasRoom() && t.oneIn(3) {
		for range min(1+t.rng.Int64N(100), t.total-d.submitted) {
			d.Submit(inputOf(d.submitted))
			d.submitted++
		}
	}
	if d.submitted == t.total {
		d.EndInput()
	} else if !d.reading {
		d.reading = true
		d.node.after(t.upTo(time.Second), func() { d.do(func() { d.reading = false }) })
	}
	if results := d.Take(); len(results) > 0 {
		d.check(results)
		d.node.after(t.upTo(pick(t.world, 0, 300*time.Millisecond)), func() { d.do(func() { d.save(results) }) })
	}
	if d.Step(); d.Err() != nil {
		t.violate(progress, "the job has failed: %v", d.Err())
	} else if d.Finished() {
		d.close(false)
	}
}

func (d *taskDriver) save(results []taskexec.Result) {
	d.Saved(results)
	for _, r := range results {
		d.saved = append(d.saved, r)
		d.Consumed(1, r.Size())
	}
	d.load.advancedAt = d.load.now
}

func (d *taskDriver) check(results []taskexec.Result) {
	t := d.load
	for _, r := range results {
		switch {
		case d.taken[r.Seq]:
			t.violate(tasksOnce, "task %d has a second result", r.Seq)
		case !slices.Equal(r.Output, inputOf(r.Seq)) || r.Failed != (r.Crashes != nil):
			t.violate(tasksOnce, "task %d has the wrong result %+v", r.Seq, r)
		case r.Seq == t.killer:
			t.reach("task given up")
		case r.Failed && d.losses < 2: // the killer alone can cost it two of the four
			t.violate(tasksOnce, "task %d was given up for the fault of another: %v", r.Seq, r.Crashes)
		}
		d.taken[r.Seq] = true
	}
}

func (d *taskDriver) close(handOver bool) {
	if !d.closed {
		d.closed = true
		d.Close(handOver)
		for _, m := range d.node.members() {
			d.load.post(d.node, m, goodbyeHead, nil)
		}
	}
}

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
