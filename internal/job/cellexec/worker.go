package cellexec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// Grace is how long a worker keeps its shares for a driver that has gone.
const Grace = 90 * time.Second

// WorkerConfig is what a worker needs of its node.
type WorkerConfig struct {
	Host job.Host
	Job  string
	// Driver is the driver's node.
	Driver peer.ID
	Zone   string
	// Workers is how many handlers the node runs at once.
	Workers int
	Memory  *job.Budget
	App     func(name string) (cell.App, bool)
	// Limits are those of the job's spaces. Zero stands for the default.
	Limits delivery.Limits
	Logger *slog.Logger
}

// Worker is one node's part in one job. It has what outlives a generation: the
// plan, and shares of a checkpoint. The rest is in a shift.
type Worker struct {
	cfg    WorkerConfig
	env    job.Env
	memory job.Allowance

	app      string
	layout   *layout
	planning bool
	shift    *shift // nil outside a generation
	shares   shelf

	chores []*job.Task // all tasks but handlers, in order
	tasks  int         // that are queued or with the owner

	// listed is set while the job is known to run. When the driver is lost
	// instead, graceEnd is.
	listed           bool
	graceEnd         time.Time
	leaving, hurried bool
	patience         time.Duration
}

// NewWorker returns a worker that waits for its invitation.
func NewWorker(cfg WorkerConfig) *Worker {
	cfg.Limits = cmp.Or(cfg.Limits, delivery.DefaultLimits)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("job", cfg.Job)
	return &Worker{
		cfg: cfg, env: job.Env{Host: cfg.Host, Job: cfg.Job},
		memory: job.Allowance{Of: cfg.Memory}, shares: shelf{budget: cfg.Memory},
	}
}

// Running returns the job's app, and whether the job is known to run.
func (w *Worker) Running() (app string, running bool) { return w.app, w.listed }

// Idle reports whether the worker keeps nothing, and so can be forgotten.
func (w *Worker) Idle() bool { return !w.listed && w.tasks == 0 && len(w.shares.whole) == 0 }

// Receive takes a frame. It keeps body, and not head.
func (w *Worker) Receive(from peer.ID, head, body []byte) {
	defer w.step()
	f, err := job.ReadFrame(from, head, body)
	switch s := w.shift; {
	case err != nil, f.Kind != job.KindSpace && from != w.cfg.Driver:
	case f.Kind == job.KindInvite:
		w.invited(f)
	case f.Kind == job.KindEnd:
		w.end()
	case s != nil && f.To == s.port:
		s.receive(f)
	}
}

// Lost tells the worker that frames to or from a node may have been lost.
func (w *Worker) Lost(node peer.ID) {
	defer w.step()
	switch {
	case node == w.cfg.Driver && w.listed:
		// Only the driver's side of a partition goes on. It may come back for
		// our shares, but never to this generation.
		w.quit()
		w.listed, w.graceEnd = false, w.env.Now().Add(Grace)
	case w.shift != nil && w.shift.proc != nil:
		w.shift.proc.loseNode(node)
	}
}

// Tick is the call that [Host.WakeAt] asks for.
func (w *Worker) Tick() {
	w.env.Woke()
	w.step()
}

// Leave asks the driver to take the node's cells and shares away, within the
// given time. It is done once [Worker.Waiting] is empty.
func (w *Worker) Leave(patience time.Duration) {
	defer w.step()
	w.leaving, w.patience = true, patience
	if s := w.shift; s != nil && !s.greeted {
		w.decline(nil)
	} else if s != nil {
		s.urgent = true
	}
}

// Hurry is for a leave that is short of time. Once the node has no cells, it goes
// without handing its shares on.
func (w *Worker) Hurry() {
	w.hurried = true
	w.step()
}

// Quit ends a leave that has run out of time. To the job, the node has failed.
func (w *Worker) Quit() {
	w.leaving = true
	w.quit()
	w.shares.keepOnly(0)
	w.step()
}

// Close drops the job. Some tasks may be left to do, which close its cells.
func (w *Worker) Close() {
	w.end()
	w.step()
}

// Waiting says what keeps the node from leaving the job, if anything does.
func (w *Worker) Waiting() string {
	s := w.shift
	switch {
	case s == nil:
		return ""
	case s.handlers > 0 && s.giving != nil:
		return fmt.Sprintf("%d running handler(s), and the hand-over of %d cell(s)", s.handlers, len(s.residents))
	case len(s.residents) > 0:
		return fmt.Sprintf("the hand-over of %d cell(s)", len(s.residents))
	case s.order != nil && s.order.Kind == orderRetire:
		return "its last messages to arrive"
	case len(w.shares.whole) > 0:
		return "the hand-over of its copies of a checkpoint"
	}
	return "the driver's leave to go"
}

// Ready reports whether Next has a task.
func (w *Worker) Ready(handlers bool) bool {
	return len(w.chores) > 0 || handlers && w.shift != nil && w.shift.mayStart()
}

// Next returns a task, or nil. Without handlers, it is one that need not wait
// for a core, so that a long handler does not hold up another cell's move.
func (w *Worker) Next(handlers bool) *job.Task {
	switch {
	case len(w.chores) > 0:
		return job.Dequeue(&w.chores)
	case w.Ready(handlers):
		return w.shift.startHandler()
	}
	return nil
}

func (w *Worker) task(run func() error, done func(error)) *job.Task {
	w.tasks++
	return &job.Task{Work: run, Then: func(err error) {
		w.tasks--
		done(err)
		w.step()
	}}
}

// step ends every call: it does all that the call has made possible.
func (w *Worker) step() {
	if w.shift != nil {
		w.shift.step()
	}
	if w.shift != nil {
		return
	}
	if w.tasks == 0 { // the last cell is closed
		w.memory.Set(0)
	}
	if len(w.shares.whole) > 0 {
		if w.cfg.Memory.Spare() < 0 || !w.listed && w.env.Passed(w.graceEnd) {
			w.shares.keepOnly(0)
		}
		w.env.WakeBy(w.env.Now().Add(reportEvery)) // another job may come to need the memory
	}
}

func (w *Worker) invited(f job.Frame) {
	var inv invitation
	if json.Unmarshal(f.Payload, &inv) != nil || f.To == job.DriverPort {
		return
	}
	w.endShift()
	w.memory.Set(0) // or the driver would plan without it
	w.app, w.listed = inv.App, true
	w.shares.keepOnly(inv.Keep)
	w.shift = newShift(w, f.To)
	app, known := w.cfg.App(inv.App)
	switch {
	case inv.Bystander || w.cfg.Workers == 0 || w.leaving && len(w.shares.whole) == 0:
		w.decline(nil)
	case !known:
		w.decline(fmt.Errorf("it has no app %q", inv.App))
	case w.layout == nil && !w.planning:
		w.plan(app, inv, f.Body)
	}
}

func (w *Worker) plan(app cell.App, inv invitation, params []byte) {
	var l *layout
	w.planning = true
	w.chores = append(w.chores, w.task(func() (err error) {
		if l, err = planJob(app, params); err == nil && (l.Rows != inv.Rows || l.Cols != inv.Cols) {
			err = fmt.Errorf("it plans %d × %d cells, and the driver %d × %d; run the same version of the app everywhere",
				l.Rows, l.Cols, inv.Rows, inv.Cols)
		}
		return err
	}, func(err error) {
		if w.planning = false; err == nil {
			w.layout = l
		} else if w.shift != nil {
			w.cfg.Logger.Warn("sitting a job out", "error", err)
			w.decline(err)
		}
	}))
}

func (w *Worker) tell(k job.Kind, rest []byte) {
	w.env.SendFrame(w.shift.port, ownership.Endpoint{Node: w.cfg.Driver, Port: job.DriverPort}, k, rest, nil)
}

// excuse ends the shift, and tells the driver why.
func (w *Worker) excuse(k job.Kind, err error) {
	e := excuse{Memory: errors.Is(err, cell.ErrMemory), Leaving: w.leaving}
	if err != nil {
		e.Error = abridge(err.Error())
	}
	w.tell(k, encode(e))
	w.endShift()
}

// abridge keeps both ends of a long error: a panic's stack comes last.
func abridge(text string) string {
	const half = 32 << 10
	if len(text) <= 2*half {
		return text
	}
	return fmt.Sprintf("%s [%d bytes left out] %s", text[:half], len(text)-2*half, text[len(text)-half:])
}

func (w *Worker) decline(why error) { w.excuse(job.KindDecline, why) }

func (w *Worker) quit() {
	if w.shift != nil {
		w.excuse(job.KindQuit, nil)
	}
}

func (w *Worker) end() {
	w.endShift()
	w.listed = false
	w.shares.keepOnly(0)
}

func (w *Worker) endShift() {
	if s := w.shift; s != nil {
		w.shift = nil
		s.end()
	}
}
