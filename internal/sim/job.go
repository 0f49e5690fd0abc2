package sim

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	jobOverhead = 512 << 10
	inputCredit = 256 << 10 // what the runtime grants so small a job
	// A job gives up after many recoveries in a row, so the faults are few: those
	// at random times, and those aimed at the runtime's delicate moments.
	maxRandomFaults, maxAimedFaults = 6, 4
	// maxTrials is how many more faults may come just after a checkpoint, to try it out.
	maxTrials = 6
	// driverWait is longer than most faults last. With the time for which workers then keep
	// their shards, it stays within the progressLimit.
	driverWait = 70 * time.Second
)

// jobLoad is one job on cells, which is begun again or resumed until it has finished.
type jobLoad struct {
	*world
	app     testApp
	script  []action
	output  [maxCells][]payload // of a serial run
	options cell.Options
	limits  delivery.Limits

	zones    int
	taskTime time.Duration
	// tight is set if memory is scarce, and durable if checkpoints outlive their driver.
	tight, durable, badDisk bool
	// attached is set if some nodes are there only to drive, and are waited for when they are away.
	attached bool
	// pauses is set if the job is paused before each random fault.
	pauses bool
	// diskBudget is for the writes in the background, if checkpoints are not durable.
	diskBudget int64

	jobNodes []*jobNode // by node
	driver   *driver
	cut      seenCut
	attempts int
	saved    checkpoint.File

	// onSave may change a cell as it is encoded, to show that the checks notice.
	onSave func(*testCell)

	trials  int
	aims    int // faults yet to aim
	handled int // messages, in all generations
	cellErr error
	done    bool
}

func newJobLoad(w *world) *jobLoad {
	j := &jobLoad{
		world: w, zones: 1 + w.rng.IntN(3), tight: w.oneIn(3), durable: w.oneIn(2), badDisk: w.oneIn(8),
		aims: w.rng.IntN(maxAimedFaults + 1), onSave: func(*testCell) {}, diskBudget: pick[int64](w, 0, 0, 1<<30),
		app: testApp{
			rows: 1 + w.rng.IntN(3), cols: 2 + w.rng.IntN(3), rounds: 3 + w.rng.IntN(6), steps: 1 + w.rng.IntN(3),
			cellBytes: 8 << 10, padding: pick(w, 0, 0, 4<<10, 20<<10),
		},
		options: cell.Options{
			CheckpointEvery: pick(w, 0, cell.Never, 1, 1, w.latency, 10*w.latency, 200*time.Millisecond, time.Second),
			NoBalance:       w.oneIn(8),
		},
		limits: pick(w, delivery.DefaultLimits,
			// The credit is also the size of a move's batches: of one cell here, and then of a few.
			delivery.Limits{Credit: 2 << 10, Total: 1 << 20, FirstWindow: 512},
			delivery.Limits{Credit: 16 << 10, Total: 1 << 20, FirstWindow: 512}),
		taskTime: pick(w, w.latency/10, w.latency, 20*time.Millisecond, 150*time.Millisecond),
	}
	if j.tight { // encodings outgrow their cells, so that some copies find no room
		j.app.padding += 12 << 10
	}
	j.app.floods = !j.tight && j.limits != delivery.DefaultLimits && w.oneIn(2)
	j.attached, j.pauses, j.app.rankLike = w.oneIn(3), w.seed%10 == 9, w.seed%8 == 3
	j.script = writeScript(w, j.app)
	j.output = reference(j.app, j.script)
	w.note("the job is %+v, with a checkpoint every %v (durable: %t)", j.app, j.options.CheckpointEvery, j.durable)
	return j
}

func (j *jobLoad) run() {
	j.pass(j.upTo(time.Second))
	for range j.rng.IntN(maxRandomFaults + 1) {
		j.advance()
		if j.pauses && j.driver != nil {
			j.driver.pauseFor(j.upTo(10 * time.Second))
		}
		if !j.done {
			j.injectFault(pick(j.world, j.living...))
		}
	}
	for limit := j.now + j.upTo(time.Minute); j.now < limit && !j.done; j.pass(routing.TickInterval) {
		j.restartDriver()
	}
	j.heal()
	j.await(progressLimit, j.finish)
	j.await(progressLimit, j.cleanUp)
}

// advance lets the job get a little further, or waits a while for that.
func (j *jobLoad) advance() {
	goal := j.handled + j.rng.IntN(j.app.rounds*j.app.steps*int(j.app.cells())*2)
	for limit := j.now + j.upTo(20*time.Second); j.handled < goal && j.now < limit && !j.done; {
		j.restartDriver()
		j.pass(j.upTo(j.taskTime + j.latency))
	}
}

// injectFault favours crashes, since a job sees only a few faults.
func (j *jobLoad) injectFault(n *node) {
	switch {
	case j.harsh && j.durable && j.drivenFrom(n) && j.oneIn(2):
		j.driver.suspend()
	case j.harsh && j.oneIn(10):
		j.wave(j.drivenFrom)
	case !j.harsh || j.oneIn(2) || j.drivenFrom(n) && !j.durable:
		j.inject(n)
	case len(j.living) < 3:
		j.join(n)
	default:
		j.crash(n)
		j.after(j.upTo(10*time.Second), func() { j.join(n) })
	}
}

// restartDriver is the user, who runs the job again when its driver has gone.
func (j *jobLoad) restartDriver() {
	n := pick(j.world, j.living...)
	if drivers := filter(j.living, func(n *node) bool { return n.traits.DriverWait > 0 }); len(drivers) > 0 {
		n = pick(j.world, drivers...)
	}
	if j.driver == nil && !j.done && !n.leaving && !n.stopped && (j.attempts == 0 || j.oneIn(30)) {
		n.do(func() { j.startDriver(n) })
	}
}

// finish adds a node only if those that stay cannot hold the job.
func (j *jobLoad) finish() (pending string) {
	if j.done {
		return ""
	}
	room := 0
	for _, n := range j.living {
		if !n.leaving {
			room += j.jobNodes[n.index].holds
		}
	}
	if room < int(j.app.cells()) {
		j.addHost()
	}
	if j.restartDriver(); j.driver == nil {
		return "the job cannot start"
	}
	return fmt.Sprintf("the driver has %d actions left, and waits for %q", len(j.driver.script), j.driver.Progress().Waiting)
}

func (j *jobLoad) cleanUp() (pending string) {
	for _, n := range j.living {
		switch c := j.jobNodes[n.index]; {
		case n.leaving:
			return fmt.Sprint(n, " has not left")
		case len(c.workers) > 0:
			return fmt.Sprint(n, " has not dropped ", c.workers[0].job)
		case c.open > 0:
			j.violate(bounded, "%v has not closed %d cells", n, c.open)
		case c.budget.Spare() != c.memory:
			j.violate(bounded, "%v has %d bytes spare after the job, of %d", n, c.budget.Spare(), c.memory)
		}
	}
	return ""
}

// promiseAtStake returns the promise that a wrong message or result breaks.
func (j *jobLoad) promiseAtStake() promise {
	if j.troubled {
		return crashesTold
	}
	return onceInOrder
}

func (j *jobLoad) drivenFrom(n *node) bool { return j.driver != nil && j.driver.node == n }

func (j *jobLoad) receive(n, from *node, head, body []byte) {
	var f job.Frame
	err := f.Read(from.id, head, body)
	switch {
	case err != nil:
		j.violate(onceInOrder, "%v cannot read a frame from %v: %v", n, from, err)
	case f.To != job.DriverPort:
		j.watchOrder(n, f.Job, head)
		j.jobNodes[n.index].receive(from, f)
	case j.drivenFrom(n) && j.driver.key == f.Job:
		j.watchReport(from, head)
		j.driver.call(func() { j.driver.Receive(f) })
	default:
		n.send(from, 0, job.End(f.Job), nil)
	}
}

func (j *jobLoad) found(n, other *node) {
	if j.drivenFrom(n) {
		j.driver.join(other)
	}
}

func (j *jobLoad) lost(n, other *node) {
	j.troubled = j.troubled || !n.remote(other).left && !other.departing
	c := j.jobNodes[n.index]
	for _, w := range c.workers {
		w.Lost(other.id)
	}
	c.step()
	if j.drivenFrom(n) {
		j.driver.call(func() { j.driver.Lost(other.id) })
	}
}

func (j *jobLoad) leave(n *node, limit time.Duration) {
	c := j.jobNodes[n.index]
	c.leaveLimit = limit
	for _, w := range c.workers {
		c.askToLeave(w)
	}
	c.step()
	n.after(limit*2/3, func() {
		for _, w := range c.workers {
			w.Hurry()
		}
		c.step()
	})
	n.after(limit, func() {
		if n.departing {
			return
		}
		if limit == leaveTimeout && !j.troubled && !j.badDisk && !j.drivenFrom(n) {
			j.violate(progress, "nothing is in the way, and %v has not left within %v", n, limit)
		}
		j.troubled = true
		j.reach("leave out of time")
		for _, w := range c.workers {
			w.Quit()
		}
		if c.step(); j.drivenFrom(n) {
			j.driver.close()
		}
	})
}

func (j *jobLoad) ended(n *node) {
	if n.departing {
		return
	}
	j.troubled = true
	if j.drivenFrom(n) {
		j.reach("driver crashed")
		j.driver.end()
	} else {
		j.noteCrash(n)
	}
}

// logger puts what the state machines of a node log into the trace.
func (j *jobLoad) logger(n *node) *slog.Logger {
	if j.trace == nil {
		return nil
	}
	simulatedTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			a.Value = slog.DurationValue(j.now)
		}
		return a
	}
	return slog.New(slog.NewTextHandler(j.trace, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: simulatedTime})).With("on", n.String())
}
