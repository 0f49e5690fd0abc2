package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode/cell"
)

// driver is one attempt at the job: a [cellexec.Driver], and the call of Drive.
type driver struct {
	*cellexec.Driver
	drive
	load  *jobLoad
	node  *node
	id    string
	key   job.Key
	store *disk

	quiet                 *delivery.Call
	pausing, inBackground bool
	returned, closed      bool
}

// startDriver begins the job on n, from the last checkpoint on disk if there is one.
// Drivers on different nodes share an ID, as after a takeover. No node drives an ID twice.
func (j *jobLoad) startDriver(n *node) {
	j.attempts++
	j.jobNodes[n.index].driven++
	id := fmt.Sprint("job", j.jobNodes[n.index].driven)
	d := &driver{load: j, node: n, id: id, key: job.KeyOf(id, n.id), store: &disk{load: j}, drive: drive{script: j.script}}
	j.note("%v drives %s", n, d.id)
	h := &host{load: j, node: n, tick: func() { d.call(d.Tick) }}
	var err error
	d.Driver, err = cellexec.NewDriver(cellexec.DriverConfig{
		Host: h, Job: d.id, Node: n.id, Limits: j.limits, Logger: j.logger(n),
		Spec:  cell.Spec{App: j.jobNodes[n.index].app(d.key), Options: j.options},
		Store: d.store.Create, Durable: j.durable, Resume: j.saved, DiskBudget: j.budget,
	})
	if err != nil {
		j.violate(crashesTold, "%v cannot start the job: %v", n, err)
	}
	j.driver = d
	for _, member := range n.members() {
		d.join(member)
	}
}

func (d *driver) join(n *node) {
	d.call(func() { d.Join(n.id, n.String(), d.load.jobNodes[n.index].cores > 0) })
}

// call makes a call of the state machine, and does all that follows from it.
func (d *driver) call(f func()) {
	if d.closed {
		return
	}
	f()
	j := d.load
	for d.Err() == nil && d.Started() && !d.pausing && len(d.script) > 0 && d.tryAction() {
		d.script, j.advancedAt = d.script[1:], j.now
		if j.oneIn(10) {
			d.pausing = true
			d.node.after(j.upTo(10*j.latency), func() { d.call(func() { d.pausing = false }) })
		}
	}
	if len(d.script) == 0 && !d.returned {
		d.returned = true
		d.Finish()
	}
	switch err := d.Err(); {
	case errors.Is(err, cell.ErrMemory) && j.tight && (!d.Started() || j.saved != nil && d.Report().Recoveries == 0):
		j.reach("job refused for its size")
		d.close()
	case err != nil:
		j.violate(j.promiseAtStake(), "the job fails: %v", err)
	case d.Finished():
		d.checkEnd()
		j.done = true
		d.close()
	case d.Suspended():
		d.checkSuspended()
		d.close()
	case !d.inBackground:
		if t := d.Next(); t != nil {
			d.inBackground = true
			j.runTask(d.node, t, func() { d.call(func() { d.inBackground = false }) })
		}
	}
}

// tryAction carries out the script's next action, or reports false if it has to wait.
func (d *driver) tryAction() bool {
	j := d.load
	switch o := d.script[0]; o.verb {
	case verbSend:
		data, counters := d.input()
		sent, err := d.Send(o.to, o.tag, data, nil)
		if err != nil && d.Err() == nil {
			j.violate(j.promiseAtStake(), "the driver cannot send: %v", err)
		}
		if sent {
			j.note("the driver sends tag %d to %v", o.tag, o.to)
			d.sent = counters
		}
		return sent
	case verbRecv:
		msg, ok := d.Recv()
		if ok {
			d.checkOutput(msg)
			d.take(msg)
		}
		return ok
	}
	if d.quiet == nil {
		d.quiet = d.Quiet()
	}
	if !d.quiet.Done {
		return false
	}
	if d.quiet.Err != nil {
		j.violate(j.promiseAtStake(), "the driver's wait for quiet fails: %v", d.quiet.Err)
	}
	j.note("the driver finds the job quiet")
	d.quiet = nil
	return true
}

func (d *driver) checkOutput(msg cell.Message) {
	j := d.load
	got, no, want := readPayload(msg.Data), int(d.got[msg.From]), j.output[msg.From]
	j.note("the driver gets output %d of cell %d", got.Sent[maxCells], msg.From)
	switch {
	case int(got.Sent[maxCells]) != no+1:
		j.violate(j.promiseAtStake(), "the driver gets output %d of cell %d in place of %d", got.Sent[maxCells], msg.From, no+1)
	case no >= len(want) || got != want[no]:
		j.violate(j.promiseAtStake(), "output %d of cell %d differs from a serial run's", no+1, msg.From)
	}
}

func (d *driver) checkEnd() {
	j, report := d.load, d.Report()
	if msg, more := d.Recv(); more {
		d.checkOutput(msg)
	}
	if report.Recoveries > 0 && !j.troubled {
		j.violate(crashesTold, "the job has gone back %d times, and nobody has crashed", report.Recoveries)
	}
	if report.Resumed != (j.saved != nil) {
		j.violate(crashesTold, "the job has a checkpoint to resume: %t, and has resumed: %t", j.saved != nil, report.Resumed)
	}
	if report.Resumed {
		j.reach("resumed job finished")
	}
	if report.Moves > 0 {
		j.reach("cells moved")
	}
}

// pauseFor is `phx pause`, and later `phx resume`.
func (d *driver) pauseFor(pause time.Duration) {
	d.load.reach("job paused")
	d.node.do(func() { d.call(func() { d.SetPaused(true) }) })
	d.node.after(pause, func() { d.call(func() { d.SetPaused(false) }) })
}

// suspend is a signal to the driver's process.
func (d *driver) suspend() {
	d.load.note("%s is suspended", d.id)
	d.node.do(func() { d.call(d.Suspend) })
}

// checkSuspended sees that a job which nothing has troubled has left a checkpoint.
func (d *driver) checkSuspended() {
	j := d.load
	if j.reach("job suspended"); d.store.Latest == nil && j.saved == nil && j.handled > 0 && !j.troubled && !j.badDisk && j.attempts == 1 {
		j.violate(crashesTold, "the job has run and is suspended, and the disk has no checkpoint")
	}
}

func (d *driver) close() {
	d.Close()
	d.end()
	d.load.jobNodes[d.node.index].step()
}

// end leaves of the driver only what it has on disk.
func (d *driver) end() {
	j := d.load
	j.note("the driver of %s ends", d.id)
	d.closed, j.driver = true, nil
	if latest := d.store.Latest; latest != nil && j.durable {
		j.saved = latest
	}
}
