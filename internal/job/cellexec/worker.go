package cellexec

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// Grace is how long a worker keeps its shards for a driver that has gone.
const Grace = 90 * time.Second

// WorkerConfig is what a worker needs of its node.
type WorkerConfig struct {
	Host   job.Host
	Runner Runner
	Job    string
	// Driver is the driver's node.
	Driver peer.ID
	// Zone and Machine are the same on nodes that may fail together.
	Zone, Machine string
	// Workers is how many handlers the node runs at once.
	Workers int
	Memory  *job.Budget
	App     func(name string) (cell.App, bool)
	// Limits are those of the job's spaces. Zero stands for the default.
	Limits delivery.Limits
	Logger *slog.Logger
}

// Worker is one node's part in one job. It has what outlives a generation: the
// layout, and shards of a checkpoint. The rest is in a session.
type Worker struct {
	cfg      WorkerConfig
	env      job.Env
	memory   job.Allowance
	standing job.Standing

	app      string
	layout   *layout // nil until the app's Plan has run
	planning bool
	session  *session // nil outside a generation
	shards   checkpoint.Shards

	// These queue every task that is not a cell's turn. No cell waits for those in yielding,
	// so they get a core only if no handler wants it. tasks counts all that are queued or running.
	background, yielding []*job.Task
	tasks                int

	// running is set while the job is known to run. If the driver is lost, the
	// shards are kept until graceEnd.
	running  bool
	graceEnd time.Time
	// These are set by Leave and Hurry.
	leaving, hurried bool
	leaveWithin      time.Duration
}

// NewWorker returns a worker that waits for its invitation.
func NewWorker(cfg WorkerConfig) *Worker {
	cfg.Limits = cmp.Or(cfg.Limits, delivery.DefaultLimits)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("job", cfg.Job)
	return &Worker{cfg: cfg, env: job.NewEnv(cfg.Host, cfg.Job, cfg.Driver), memory: job.Allowance{Of: cfg.Memory}, shards: checkpoint.Shards{Budget: cfg.Memory}}
}

// Running returns the job's app, and whether the job is known to run.
func (w *Worker) Running() (app string, running bool) { return w.app, w.running }

// Idle reports whether the worker keeps nothing, and so can be forgotten.
func (w *Worker) Idle() bool { return !w.running && w.tasks == 0 && len(w.shards.Complete) == 0 }

// Receive takes a frame. It keeps the body, and not the payload.
func (w *Worker) Receive(f *job.Frame) {
	switch {
	case f.Kind != job.KindSpace && f.From.Node != w.cfg.Driver:
	case f.Kind == job.KindInvite:
		w.invited(*f)
	case f.Kind == job.KindEnd:
		w.Close()
	case w.session != nil && f.To == w.session.port:
		if s := w.session; s.receive(f) && s.settled() && s.account() {
			return
		}
	}
	w.step()
}

// Lost tells the worker that frames to or from a node may have been lost.
func (w *Worker) Lost(node peer.ID) {
	switch {
	case node == w.cfg.Driver && w.running:
		// Only the driver's side of a partition goes on. The driver may come back
		// for the shards, but never to this generation.
		w.exit(job.KindQuit, nil)
		w.running, w.graceEnd = false, w.env.Now().Add(Grace)
	case w.session != nil && w.session.space != nil:
		w.session.space.Lost(func(at ownership.Endpoint) bool { return at.Node == node })
	}
	w.step()
}

// Tick is the call that [job.Host.WakeAt] asks for.
func (w *Worker) Tick() {
	w.env.Woke()
	if s := w.session; s != nil {
		s.tick()
	}
	w.step()
}

// Leave asks the driver to take the node's cells and shards away, within the
// given time. It is done once [Worker.Waiting] is empty.
func (w *Worker) Leave(within time.Duration) {
	w.leaving, w.leaveWithin = true, within
	if s := w.session; s != nil && !s.accepted {
		w.exit(job.KindDecline, nil)
	} else if s != nil {
		s.reportNow = true
	}
	w.step()
}

// Hurry is for a leave that is short of time. Once the node has no cells, it goes
// without handing its shards on.
func (w *Worker) Hurry() {
	w.hurried = true
	w.step()
}

// Quit ends a leave that has run out of time. To the job, the node has failed.
func (w *Worker) Quit() {
	w.leaving = true
	w.exit(job.KindQuit, nil)
	w.shards.KeepOnly(0)
	w.step()
}

// Close drops the job. Some tasks may be left to do, which close its cells.
func (w *Worker) Close() {
	w.endSession()
	w.running = false
	w.shards.KeepOnly(0)
	w.step()
}

// Waiting says what keeps the node from leaving the job, if anything does.
func (w *Worker) Waiting() string {
	switch s := w.session; {
	case s == nil:
		return ""
	case s.turns > 0 && s.migration != nil:
		return fmt.Sprintf("%d running handler(s), and the hand-over of %d cell(s)", s.turns, s.cells)
	case s.cells > 0:
		return fmt.Sprintf("the hand-over of %d cell(s)", s.cells)
	case s.order != nil && s.order.Kind == orderRetire:
		return "its last messages to arrive"
	case len(w.shards.Complete) > 0:
		return "the hand-over of its copies of a checkpoint"
	}
	return "the driver's leave to go"
}

// HasCells reports whether a message from another node could make a handler ready.
func (w *Worker) HasCells() bool { return w.session != nil && w.session.cells > 0 }

// SetStanding tells the worker how the job fares beside the others on its host.
func (w *Worker) SetStanding(s job.Standing) {
	if w.standing = s; w.session != nil {
		w.session.trackCores()
	}
}

// MemoryChanged follows news from the host's arbiter to the worker's budget.
func (w *Worker) MemoryChanged() { w.step() }

// Backlog returns the number of tasks that could start now.
func (w *Worker) Backlog() int {
	if w.session == nil || !w.session.mayStart() {
		return len(w.background) + len(w.yielding)
	}
	return len(w.background) + len(w.yielding) + w.session.startable()
}

// Ready reports whether Next has a task.
func (w *Worker) Ready(handlers bool) bool {
	return len(w.background)+len(w.yielding) > 0 || handlers && w.mayStartHandler()
}

func (w *Worker) mayStartHandler() bool { return w.session != nil && w.session.mayStart() }

// Next returns a task, or nil. Without handlers, it returns only background tasks. Those
// need not wait for a core, so that a long handler does not hold up another cell's move.
func (w *Worker) Next(handlers bool) *job.Task {
	switch {
	case len(w.background) > 0:
		return job.Dequeue(&w.background)
	case handlers && w.mayStartHandler():
		return w.session.startTurn()
	case len(w.yielding) > 0:
		return job.Dequeue(&w.yielding)
	}
	return nil
}

// addTask queues a background task.
func (w *Worker) addTask(work func() error, then func(error)) {
	w.background = append(w.background, w.newTask(work, then))
}

func (w *Worker) newTask(work func() error, then func(error)) *job.Task {
	w.tasks++
	return &job.Task{Work: work, Then: func(err error) {
		w.tasks--
		then(err)
		w.step()
	}}
}

// step ends every call: it does all that the call has made possible.
func (w *Worker) step() {
	if w.session != nil {
		w.session.step()
	}
	if w.session != nil {
		return
	}
	if w.tasks == 0 { // the last cell is closed
		w.memory.Release()
	}
	if len(w.shards.Complete) > 0 {
		if w.cfg.Memory.Spare() < 0 || !w.running && w.env.Passed(w.graceEnd) {
			w.shards.KeepOnly(0)
		}
		w.env.WakeBy(w.env.Now().Add(reportEvery)) // another job may come to need the memory
	}
}

func (w *Worker) invited(f job.Frame) {
	var inv invitation
	if rpc.Unmarshal(f.Payload, &inv) != nil || f.To == job.DriverPort {
		return
	}
	w.endSession()
	w.memory.Release() // or the driver would plan without it
	w.shards.KeepOnly(inv.Keep)
	w.app, w.running, w.session = inv.App, true, newSession(w, f.To)
	switch app, known := w.cfg.App(inv.App); {
	case inv.Observer || w.cfg.Workers == 0 || w.leaving && len(w.shards.Complete) == 0:
		w.exit(job.KindDecline, nil)
	case !known:
		w.exit(job.KindDecline, fmt.Errorf("it has no app %q", inv.App))
	case w.layout == nil && !w.planning:
		w.plan(app, inv, f.Body)
	}
}

func (w *Worker) plan(app cell.App, inv invitation, params []byte) {
	var l *layout
	w.planning = true
	w.addTask(func() error {
		err := job.Protect(func() (err error) {
			l, err = newLayout(app, params)
			return err
		})
		if err == nil && (l.Rows != inv.Rows || l.Cols != inv.Cols) {
			err = fmt.Errorf("it plans %d × %d cells, and the driver %d × %d; run the same version of the app everywhere",
				l.Rows, l.Cols, inv.Rows, inv.Cols)
		}
		return err
	}, func(err error) {
		if w.planning = false; err == nil {
			w.layout = l
		} else if w.session != nil {
			w.cfg.Logger.Warn("sitting a job out", "error", err)
			w.exit(job.KindDecline, err)
		}
	})
}

func (w *Worker) sendToDriver(k job.Kind, payload []byte) {
	w.env.SendFrame(w.session.port, ownership.Endpoint{Node: w.cfg.Driver, Port: job.DriverPort}, k, payload, nil)
}

// exit ends the session, if there is one, and tells the driver why.
func (w *Worker) exit(k job.Kind, err error) {
	e := exitError{OutOfMemory: errors.Is(err, cell.ErrMemory), Leaving: w.leaving}
	if err != nil {
		e.Reason = shorten(err.Error())
	}
	if w.session != nil {
		w.sendToDriver(k, rpc.Marshal(e))
		w.endSession()
	}
}

// shorten keeps both ends of a long error, since a panic's stack comes last.
func shorten(text string) string {
	const half = 32 << 10
	if len(text) <= 2*half {
		return text
	}
	return fmt.Sprintf("%s [%d bytes left out] %s", text[:half], len(text)-2*half, text[len(text)-half:])
}

func (w *Worker) endSession() {
	if s := w.session; s != nil {
		w.session = nil
		s.cancel()
		s.endUpload()
		s.dropIncompleteShards()
		// The cells that are in a task are closed when it ends.
		s.closeCells(slices.DeleteFunc(s.allCells(), func(c *localCell) bool { return c.inTask }), func() {})
	}
}
