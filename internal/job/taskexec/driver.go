package taskexec

import (
	"cmp"
	"hash/crc32"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
)

// Both the tasks that are read ahead and the results that wait for the caller are bounded, so
// a job of any length takes the same memory.
const (
	minReadAhead = 4096
	maxHeld      = 1 << 16
	maxBytes     = 64 << 20
)

// DriverConfig describes a job.
type DriverConfig struct {
	Job        string
	Invitation Invitation
	Priority   int
	// MinNodes is the number of workers to wait for before the first task.
	MinNodes int
	// WaitForRoom waits for other hosts where the job would fail because all refuse it.
	WaitForRoom bool
	// Lockstep starts no task while a result waits for the caller, who may then call [Driver.Stop].
	Lockstep bool

	Clock arbiter.Clock
	// Send must not call the driver.
	Send func(to peer.ID, o Order)
}

// Driver is the scheduler of one job. Its owner calls [Driver.Step] after any batch of other calls.
//
// A task comes in by Submit. Its result goes out by Take, and the owner then calls Saved and Consumed.
type Driver struct {
	cfg   DriverConfig
	terms job.Terms
	now   time.Time // of the last Step

	// tasks has those that are not saved yet. One below next that is not here has finished.
	tasks map[int64]*task
	next  int64
	// lastClaimed is the highest task that a worker has from an earlier driver.
	lastClaimed int64
	// fresh and again are the queues of the tasks that have not been given out yet, and of those
	// that have come back. They may still have one that a worker has claimed since.
	fresh, again []*task
	freshBytes   int64
	// finished has the results for Take. held counts those that are not consumed yet.
	finished     []Result
	held         int
	heldBytes    int64
	done, failed int64
	// meanTime is how long tasks have lately taken, or 0 before the first.
	meanTime time.Duration

	members     []*Member
	events      []inspect.Event
	lastSession uint64
	// probe rises with each crash; see [Driver.mayTake].
	probe uint64

	// heard is set once the workers have had their time to say what they have from an earlier
	// driver, and begun once there are also enough of them.
	heard, begun bool
	// stopping is set by Stop, and stopped once it has taken effect.
	inputEnded, stopping, stopped bool
	began, progressAt             time.Time
	err                           error
}

type task struct {
	Task
	// submitted is false for a task that only a worker has told of.
	submitted, queued, started, finished bool
	// early is the result of such a task.
	early *Result
	// worker has the task, or keeps its result.
	worker *Member
	since  time.Time // of its assignment, and then of its start

	// recalls counts how often it has come back unstarted, last from avoid.
	recalls int
	avoid   *Member
	crashes []crash
}

// NewDriver returns the driver of a job that has no task and no member yet.
func NewDriver(cfg DriverConfig) *Driver {
	now := cfg.Clock.Now()
	// Tasks do not wait for each other, so they need no common time slices.
	terms := job.Terms{Priority: cfg.Priority, NoGang: true, Submitted: now.UnixNano()}
	return &Driver{cfg: cfg, terms: terms, tasks: map[int64]*task{}, lastClaimed: -1, now: now, began: now, progressAt: now}
}

// Replay counts a result that an earlier driver has saved. The owner then calls [Driver.Consumed], as for any other.
func (d *Driver) Replay(r Result) {
	d.count(r)
	d.next = max(d.next, r.Seq+1)
}

// Resume follows the last Replay, and comes before any other call. It takes the tasks
// that the earlier driver had not finished, below the last that it had.
func (d *Driver) Resume(unfinished []Task) {
	for _, t := range unfinished {
		d.tasks[t.Seq] = &task{Task: t, submitted: true}
		d.requeue(d.tasks[t.Seq])
		d.next = max(d.next, t.Seq+1)
	}
}

// HasRoom reports whether the driver wants more tasks.
func (d *Driver) HasRoom() bool {
	return d.next <= d.lastClaimed || len(d.fresh) < max(minReadAhead, 2*len(d.members)) && d.freshBytes < maxBytes
}

// Submit adds the next task, and keeps input.
func (d *Driver) Submit(input []byte) {
	if d.stopped {
		return
	}
	t := d.tasks[d.next]
	if t == nil {
		t = &task{queued: true}
		d.tasks[d.next], d.fresh, d.freshBytes = t, append(d.fresh, t), d.freshBytes+int64(len(input))
	}
	t.Seq, t.Input, t.submitted = d.next, input, true
	if d.next++; t.early != nil {
		d.deliver(t, *t.early)
	}
}

// EndInput says that no more tasks will come.
func (d *Driver) EndInput() { d.inputEnded = true }

// Stop starts no more tasks. The job ends once those that are running have.
func (d *Driver) Stop() { d.stopping = true }

// dropUnstarted carries out Stop. The driver must know all the tasks that are running, with their inputs.
func (d *Driver) dropUnstarted() {
	d.inputEnded, d.stopped = true, true
	d.fresh, d.again = nil, nil
	for seq, t := range d.tasks {
		if t.queued = false; !t.submitted || t.worker == nil && !t.finished {
			d.forget(seq, t)
		}
	}
	for _, m := range d.members {
		m.order.Recall = m.working()
	}
}

func (d *Driver) forget(seq int64, t *task) {
	if t.early != nil {
		t.early.Attachment.Close()
	}
	if t.worker != nil {
		t.worker.order.Saved = append(t.worker.order.Saved, seq)
		t.worker.release(t)
	}
	delete(d.tasks, seq)
}

// Input returns that of a task which has not finished.
func (d *Driver) Input(seq int64) (input []byte, ok bool) {
	if t := d.tasks[seq]; t != nil && t.submitted && !t.finished {
		return t.Input, true
	}
	return nil, false
}

// claim returns a task that a worker says it has, or nil if the driver is through with it.
func (d *Driver) claim(m *Member, seq int64) *task {
	t := d.tasks[seq]
	if t == nil && seq >= d.next && !d.inputEnded {
		t = &task{Task: Task{Seq: seq}}
		d.tasks[seq], d.lastClaimed = t, max(d.lastClaimed, seq)
	}
	if t != nil && t.worker == nil {
		if t.worker, t.since = m, d.now; !t.finished {
			m.tasks[t] = true
		}
	}
	return t
}

func (d *Driver) takeStart(m *Member, seq int64) {
	if t := d.claim(m, seq); t != nil && t.worker == m && !t.started && !t.finished {
		t.started, t.since = true, d.now
		m.running++
	}
}

// takeResult keeps the first result of each task, whichever worker it is from.
func (d *Driver) takeResult(m *Member, r Result) {
	t := d.claim(m, r.Seq)
	if t == nil || t.finished {
		if r.Attachment.Close(); t == nil || t.worker != m {
			m.order.Saved = append(m.order.Saved, r.Seq)
		}
		return
	}
	t.worker.release(t)
	t.worker, t.finished = m, true
	m.Tasks++
	// One long task among short ones soon ends the sending ahead.
	d.meanTime = max(1, cmp.Or(d.meanTime, r.Took)+(r.Took-cmp.Or(d.meanTime, r.Took))/8)
	if t.submitted {
		d.deliver(t, r)
	} else {
		t.early = new(r)
	}
}

func (d *Driver) deliver(t *task, r Result) {
	r.InputSum, t.early = crc32.ChecksumIEEE(t.Input), nil
	d.finished = append(d.finished, r)
	d.count(r)
}

func (d *Driver) count(r Result) {
	d.held, d.heldBytes, d.progressAt = d.held+1, d.heldBytes+r.Size(), d.now
	if r.Failed {
		d.failed++
	} else {
		d.done++
	}
}

// requeue frees a task that has no result.
func (d *Driver) requeue(t *task) {
	if t.worker != nil {
		t.worker.release(t)
	}
	switch t.worker = nil; {
	case !t.submitted || d.stopped:
		delete(d.tasks, t.Seq)
	case !t.queued:
		i, _ := slices.BinarySearchFunc(d.again, t.Seq, func(t *task, seq int64) int { return cmp.Compare(t.Seq, seq) })
		t.queued, d.again = true, slices.Insert(d.again, i, t)
	}
}

// Take returns the results that are new. The caller owns their attachments.
func (d *Driver) Take() []Result {
	results := d.finished
	d.finished = nil
	return results
}

// Saved says that results of Take would outlast this driver, as far as they are meant to.
func (d *Driver) Saved(results []Result) {
	for _, r := range results {
		if t := d.tasks[r.Seq]; t != nil {
			d.forget(r.Seq, t)
		}
	}
}

// Consumed says that the caller no longer holds so many results, of so many bytes.
func (d *Driver) Consumed(count int, bytes int64) {
	d.held, d.heldBytes = d.held-count, d.heldBytes-bytes
}

// Finished reports whether every task has a result that is saved and consumed. The workers must have been
// heard too, or they would not learn of the end, and would wait for yet another driver.
func (d *Driver) Finished() bool { return d.heard && d.inputEnded && len(d.tasks) == 0 && d.held == 0 }

// Err returns why the job cannot go on, or nil.
func (d *Driver) Err() error { return d.err }

// SetPaused lets no more tasks start, or lets them again.
func (d *Driver) SetPaused(paused bool) {
	if d.terms.Paused != paused {
		d.terms.Paused = paused
		for _, m := range d.members {
			m.order.Terms = new(d.terms)
		}
	}
}

// Close ends the job on every member. With handOver it leaves them to wait for the next driver.
func (d *Driver) Close(handOver bool) {
	for _, m := range d.members {
		m.order = Order{Saved: m.order.Saved, End: !handOver}
		d.flush(m)
	}
	for _, r := range d.Take() {
		r.Attachment.Close()
	}
	for seq, t := range d.tasks {
		d.forget(seq, t)
	}
}
