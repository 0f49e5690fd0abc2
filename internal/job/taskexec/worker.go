package taskexec

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
)

// reportEvery is the least time between two reports, while the worker has tasks to go on with.
const reportEvery = time.Millisecond

// WorkerHost is what a worker needs of its node. No method calls the worker.
type WorkerHost interface {
	arbiter.Clock
	Send(to peer.ID, r Report)
	// Open prepares for the tasks of an invitation, or says why the node cannot run them.
	Open(Invitation) error
	// Start runs a task, which ends in [Worker.Done] or [Worker.GiveBack].
	Start(t Task, driver peer.ID)
	// Kill has the running tasks end soon. No more are started.
	Kill()
}

// WorkerConfig describes a node's part in one job.
type WorkerConfig struct {
	Job   string
	Host  WorkerHost
	Cores int
	// Lease is the job's cores on the host. The worker closes it.
	Lease  *arbiter.Lease
	Memory *job.Budget
}

// Worker runs the tasks of one job on one node. Its owner calls [Worker.Step] after any other call.
type Worker struct {
	cfg WorkerConfig
	// These are from the first invitation.
	invitation *Invitation
	slots      int

	// sessions has the drivers that have invited it. It works for the first.
	sessions []session
	// orphanUntil is how long it waits for a driver, while it has none.
	orphanUntil time.Time

	queue []Task
	// running has the times at which tasks have started.
	running map[int64]time.Time
	// unsaved has the results that no driver has saved yet.
	unsaved map[int64]Result
	// cores counts those that it has taken of the lease: for the running tasks, and towards the next.
	cores  int
	memory job.Allowance

	// report is what the driver has yet to be told. It is urgent if the driver waits for it.
	report             Report
	urgent             bool
	reportedAt, wakeAt time.Time
	waiting, refusal   string
	leaving, ended     bool
}

// NewWorker returns a worker that has no driver yet.
func NewWorker(cfg WorkerConfig) *Worker {
	return &Worker{cfg: cfg, running: map[int64]time.Time{}, unsaved: map[int64]Result{}, memory: job.Allowance{Of: cfg.Memory}}
}

// Step does all that has become possible. The host's WakeAt asks for it too, and so does
// any change of the lease or the memory.
func (w *Worker) Step() {
	now := w.cfg.Host.Now()
	if len(w.sessions) == 0 && !w.ended && w.passed(now, w.orphanUntil) {
		w.Close()
	}
	if w.leaving || w.refusal != "" {
		w.returnQueue()
	}
	waiting := w.startTasks(now)
	w.freeSpare()
	if w.leaving && len(w.running)+len(w.unsaved) == 0 {
		w.Quit()
	}
	if w.ended && len(w.running) == 0 {
		w.memory.Release()
		w.cfg.Lease.Close()
	}
	if len(w.running) > 0 {
		waiting = ""
	}
	w.waiting, w.urgent = waiting, w.urgent || waiting != w.waiting
	news := len(w.report.Started)+len(w.report.Results)+len(w.report.Returned) > 0
	if w.urgent || news && (len(w.queue) == 0 || w.passed(now, w.reportedAt.Add(reportEvery))) {
		w.sendReport()
		w.reportedAt = now
	}
}

// passed reports whether t has come. If it has not, Step will be called by then.
func (w *Worker) passed(now, t time.Time) bool {
	if now.Before(t) && (t.Before(w.wakeAt) || !now.Before(w.wakeAt)) {
		w.wakeAt = t
		w.cfg.Host.WakeAt(t)
	}
	return !now.Before(t)
}

// startTasks returns what the next task waits for, if that is another job.
func (w *Worker) startTasks(now time.Time) (waiting string) {
	for lease := w.cfg.Lease; len(w.queue) > 0 && len(w.running) < w.slots; {
		needs := w.invitation.Needs
		if granted, decided := w.memory.Reserve(int64(len(w.running)+1)*needs.Memory, false); !granted {
			if decided {
				return "memory that other jobs hold"
			}
			return ""
		}
		if want := min(len(w.running)+len(w.queue), w.slots) * needs.CPUs; want > lease.Want() {
			lease.Ask(want)
		}
		// A task of several cores gathers them as they come, or it might never have them all.
		needed := (len(w.running) + 1) * needs.CPUs
		for ; w.cores < needed && lease.Free(); w.cores++ {
			lease.Start()
		}
		if w.cores < needed || lease.Recalled() {
			if lease.Standing().Outranked {
				return "cores that jobs of higher priority have"
			}
			return ""
		}
		t := job.Dequeue(&w.queue)
		w.running[t.Seq], w.report.Started = now, append(w.report.Started, t.Seq)
		w.cfg.Host.Start(t, w.sessions[0].driver)
	}
	return ""
}

// freeSpare gives back the cores and the memory that no task has, or is about to get.
func (w *Worker) freeSpare() {
	if w.invitation == nil {
		return
	}
	needs, lease := w.invitation.Needs, w.cfg.Lease
	for ; w.cores > len(w.running)*needs.CPUs && (len(w.queue) == 0 || lease.Recalled()); w.cores-- {
		lease.Stop(0)
	}
	if len(w.queue) == 0 && needs.Memory > 0 {
		w.memory.Reserve(int64(len(w.running))*needs.Memory, true)
	}
}

// Done takes the result of a task, and owns its attachment.
func (w *Worker) Done(r Result) {
	r.Took = w.cfg.Host.Now().Sub(w.running[r.Seq])
	if delete(w.running, r.Seq); w.ended {
		r.Attachment.Close()
		return
	}
	// A result says that its task has started, too.
	if i := slices.Index(w.report.Started, r.Seq); i >= 0 {
		w.report.Started = slices.Delete(w.report.Started, i, i+1)
	}
	w.unsaved[r.Seq], w.report.Results = r, append(w.report.Results, r)
}

// GiveBack ends a task that has no result, through no fault of its own. With a refusal, the
// node takes no more of the job's.
func (w *Worker) GiveBack(seq int64, refusal string) {
	delete(w.running, seq)
	if w.report.Returned = append(w.report.Returned, seq); w.refusal == "" {
		w.refusal = refusal
	}
}

func (w *Worker) returnQueue() {
	for _, t := range w.queue {
		w.report.Returned = append(w.report.Returned, t.Seq)
	}
	w.queue = nil
}

// Leave starts no more tasks. The worker ends once those that run have their results saved.
func (w *Worker) Leave() { w.leaving, w.urgent = true, w.urgent || !w.leaving }

// Quit gives all tasks back, and ends the worker.
func (w *Worker) Quit() {
	if !w.ended {
		w.report.Quit = true
		w.sendReport()
		w.Close()
	}
}

// Close ends the worker, and tells nobody.
func (w *Worker) Close() {
	w.cfg.Host.Kill()
	for _, r := range w.unsaved {
		r.Attachment.Close()
	}
	w.ended, w.sessions, w.queue, w.unsaved = true, nil, nil, nil
}

// Ended reports whether the worker takes no more orders. Its tasks may still be running.
func (w *Worker) Ended() bool { return w.ended }

// Running returns when each running task has started. The caller must not change it.
func (w *Worker) Running() map[int64]time.Time { return w.running }

// Queued returns the number of tasks that wait here.
func (w *Worker) Queued() int { return len(w.queue) }

// Unsaved returns a result that the worker keeps.
func (w *Worker) Unsaved(seq int64) (Result, bool) {
	r, ok := w.unsaved[seq]
	return r, ok
}

func (w *Worker) has(seq int64) bool {
	_, running := w.running[seq]
	_, finished := w.unsaved[seq]
	return running || finished
}

func sortedKeys[V any](m map[int64]V) []int64 { return slices.Sorted(maps.Keys(m)) }
