package sim

import (
	"maps"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// maxKills is the most hosts that the killer may take under one driver.
const maxKills = 12

// taskWorker is a worker and its [taskexec.WorkerHost]. Its tasks only take time.
type taskWorker struct {
	*taskexec.Worker
	*skewedClock
	load   *taskLoad
	node   *node
	job    string
	memory *job.Budget
	// victim is set once the killer has ended its node.
	victim bool
}

// taskRun is one start of a task.
type taskRun struct {
	worker *taskWorker
	// excused is set once something has happened for which the task may start again.
	excused bool
}

// workersOn returns those that have not ended.
func (t *taskLoad) workersOn(n *node) []*taskWorker {
	return filter(t.workers, func(w *taskWorker) bool { return w.node == n && !w.Ended() })
}

func (t *taskLoad) takeOrder(n, from *node, o taskexec.Order) {
	here := t.workersOn(n)
	i := slices.IndexFunc(here, func(w *taskWorker) bool { return w.job == o.Job })
	if i < 0 && o.Invite == nil {
		taskexec.Disown(from.id, o, func(_ peer.ID, r taskexec.Report) { t.post(n, from, reportHead, rpc.Marshal(r)) })
		return
	} else if i < 0 {
		i, here = len(here), append(here, t.newWorker(n, o.Job))
	}
	w := here[i]
	w.do(func() {
		if w.Receive(from.id, o); n.leaving {
			w.Leave()
		}
	})
}

func (t *taskLoad) newWorker(n *node, id string) *taskWorker {
	h := t.hosts[n.index]
	w := &taskWorker{load: t, node: n, job: id}
	w.skewedClock = &skewedClock{load: t.sharingLoad, host: h, do: n.do, tick: func() { w.do(func() {}) }}
	var lease *arbiter.Lease
	var process *arbiter.Process
	request := func(r arbiter.Request) { n.after(0, func() { h.Request(process, r) }) }
	w.memory = job.NewSharedBudget(hostMemory, func(c job.MemoryClaim) { request(arbiter.Request{Memory: c}) })
	lease = arbiter.NewLease(job.KeyOf(id, peer.ID{}), &skewedClock{load: t.sharingLoad, host: h, do: n.do, tick: func() { w.do(lease.Tick) }},
		func(c arbiter.CoreClaim) { request(arbiter.Request{Lease: 1, Cores: c}) })
	process = h.Attach(func(g arbiter.Grant) {
		n.after(0, func() {
			w.do(func() {
				if g.Lease == 0 {
					w.memory.Receive(g.Memory)
				} else {
					lease.Receive(g.Cores)
				}
			})
		})
	})
	w.Worker = taskexec.NewWorker(taskexec.WorkerConfig{Job: id, Host: w, Cores: h.cores, Lease: lease, Memory: w.memory})
	t.workers = append(t.workers, w)
	return w
}

func (w *taskWorker) do(call func()) {
	call()
	w.Step()
	w.load.departIfDone(w.node)
}

func (w *taskWorker) Send(to peer.ID, r taskexec.Report) {
	w.load.post(w.node, w.load.node(to), reportHead, rpc.Marshal(r))
}

func (*taskWorker) Open(taskexec.Invitation) error { return nil }

// Kill is no excuse where nothing is lost and the job goes on: its workers must wait for the next driver.
func (w *taskWorker) Kill() {
	if t := w.load; t.harsh || !t.detached {
		t.excuse(func(r *taskRun) bool { return r.worker == w })
	}
	for _, seq := range slices.Sorted(maps.Keys(w.Running())) {
		w.node.after(0, func() { w.end(seq, func() { w.GiveBack(seq, "") }) })
	}
}

func (w *taskWorker) end(seq int64, call func()) {
	if _, running := w.Running()[seq]; running {
		w.do(call)
	}
}

func (w *taskWorker) Start(task taskexec.Task, driver peer.ID) {
	t := w.load
	t.note("%v starts task %d", w.node, task.Seq)
	w.checkStart(task.Seq, driver)
	t.runs[task.Seq] = &taskRun{worker: w}
	if task.Seq == t.killer {
		w.node.after(t.upTo(t.latency), w.die)
		return
	}
	took := t.upTo(t.longest / 20)
	if t.oneIn(10) {
		took = t.upTo(t.longest)
	}
	w.node.after(took, func() { w.end(task.Seq, func() { w.Done(taskexec.Result{Seq: task.Seq, Output: task.Input}) }) })
}

func (w *taskWorker) checkStart(seq int64, driver peer.ID) {
	t, h, running := w.load, w.load.hosts[w.node.index], 0
	for _, other := range t.workers {
		if other.node == w.node {
			running += len(other.Running())
		}
	}
	if running*t.needs.CPUs > h.cores && !t.harsh || int64(len(w.Running()))*t.needs.Memory > hostMemory {
		t.violate(fairShares, "%v runs %d tasks that need %+v on %d cores", w.node, running, t.needs, h.cores)
	}
	last := t.runs[seq]
	if last == nil || last.excused || t.givenUp[last.worker.node] || t.givenUp[w.node] {
		return
	}
	// A driver cannot know of a task whose worker it does not have.
	_, drivers := last.worker.Drivers()
	if reached := len(drivers) > 0 && drivers[len(drivers)-1] == driver; t.harsh && (!reached || len(t.drivers) > 1) || !t.detached && last.worker.job != w.job {
		return
	}
	t.violate(tasksOnce, "task %d starts again on %v, although nothing has happened to %v", seq, w.node, last.worker.node)
}

// die is the killer's work. A new host takes the place of its victim.
func (w *taskWorker) die() {
	t := w.load
	if w.Ended() {
		return
	}
	if t.kills++; t.kills > maxKills && t.healed && len(t.drivers) == 1 {
		t.violate(tasksOnce, "task %d has killed %d hosts", t.killer, t.kills)
	}
	w.victim, t.troubled, t.advancedAt = true, true, t.now
	t.after(0, func() {
		if t.addHost(); !w.node.dead {
			w.node.end(t.oneIn(2))
		}
	})
}
