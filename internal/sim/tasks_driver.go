package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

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
