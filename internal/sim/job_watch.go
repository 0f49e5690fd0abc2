package sim

// Moves, checkpoints and recoveries are brief, and faults at random times would
// seldom meet them. So the simulator reads the driver's orders as they arrive, and
// the workers' reports. If their form changes, the test of coverage tells.

import (
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// seenOrder is an order that a worker has not reported as done.
type seenOrder struct {
	Kind      string
	No        uint64
	Transfers []struct{}

	job     job.Key
	encoded []*testCell // copies of the cells as they were encoded under it, in order
}

// seenCut is the cells that have been saved for one checkpoint.
type seenCut struct {
	job   job.Key
	no    uint64
	cells [maxCells]*testCell
}

// phases names what the orders are part of.
var phases = map[string]string{
	"create": "a start", "migrate": "a move", "cut": "a checkpoint", "seal": "a checkpoint",
	"copy": "a hand-over of copies", "restore": "a recovery", "resend": "a recovery", "retire": "a leave",
}

// encoded is a payload, which the trace shows as text.
type encoded []byte

func (e encoded) String() string {
	text, _ := cbor.Diagnose(e) // decode has read it
	return text
}

// decode decodes and returns the payload of a frame, if the frame is of the given kind.
func decode[T any](head []byte, kind job.Kind, into *T) encoded {
	var f job.Frame
	if f.Read(peer.ID{}, head, nil) == nil && f.Kind == kind && rpc.Unmarshal(f.Payload, into) == nil {
		return f.Payload
	}
	return nil
}

func (j *jobLoad) watchOrder(n *node, key job.Key, head []byte) {
	o := seenOrder{job: key}
	text := decode(head, job.KindOrder, &o)
	if text == nil {
		return
	}
	j.note("%v is ordered: %s", n, text)
	if o.Kind == "clean up" && j.harsh && j.trials < maxTrials && j.oneIn(3*len(j.living)) {
		j.trials++
		j.aimAt(n)
	}
	if o.Kind == "upload" && len(o.Transfers) > 0 {
		j.reach("checkpoint uploaded")
	} else if o.Kind == "upload" {
		j.reach("upload given up")
	}
	if phases[o.Kind] == "" {
		return
	}
	j.jobNodes[n.index].order = o
	j.noteOrder(o)
	odds := 3
	if phases[o.Kind] == "a start" || phases[o.Kind] == "a checkpoint" { // there are many
		odds = 30
	}
	if j.aims > 0 && j.oneIn(odds) {
		j.aims--
		j.aimAt(n)
	}
}

// delayCut holds up some orders to cut, so that messages from beyond it overtake them.
func (j *jobLoad) delayCut(via *link, head []byte) {
	var o seenOrder
	if j.jittery && via != nil && decode(head, job.KindOrder, &o) != nil && o.Kind == "cut" && j.oneIn(2) {
		via.stall(j.upTo(10 * (j.latency + j.taskTime)))
	}
}

// aimAt strikes n or a bystander, while n is likely to be at work on its order.
func (j *jobLoad) aimAt(n *node) {
	j.after(j.upTo(j.taskTime+j.latency), func() {
		if victim := pick(j.world, n, pick(j.world, j.living...)); !j.healed && !victim.dead {
			j.injectFault(victim)
		}
	})
}

func (j *jobLoad) noteOrder(o seenOrder) {
	switch {
	case o.Kind == "copy":
		j.reach("copies handed on")
	case o.Kind == "create" && j.driver != nil && j.driver.Progress().Recoveries > 0:
		j.reach("recovery from the input")
	case o.Kind == "restore" && len(o.Transfers) > 0:
		j.reach("recovery from memory")
	}
}

func (j *jobLoad) watchReport(from *node, head []byte) {
	var report struct{ Done, Dropped uint64 }
	c, text := j.jobNodes[from.index], decode(head, job.KindReport, &report)
	if text == nil {
		return
	}
	j.note("%v reports: %s", from, text)
	if c.order.job == j.driver.key && report.Done >= c.order.No {
		if c.order.Kind == "cut" && report.Done == c.order.No {
			j.checkCut(c.order)
		}
		c.order = seenOrder{}
	}
	if report.Dropped > 0 {
		j.reach("copy that did not fit")
	}
	if strings.Contains(j.driver.Progress().Waiting, "park") {
		j.reach("job parked")
	}
}

// checkCut adds one worker's cells to a checkpoint, and sees that no cell has had a
// message which its sender has yet to send. Few checkpoints are tried by a crash.
func (j *jobLoad) checkCut(o seenOrder) {
	if j.cut.job != o.job || j.cut.no != o.No {
		j.cut = seenCut{job: o.job, no: o.No}
	}
	for _, c := range o.encoded {
		j.cut.cells[c.id] = c
	}
	saved := filter(j.cut.cells[:], func(c *testCell) bool { return c != nil })
	for _, to := range saved {
		for _, from := range saved {
			if got, sent := to.Got[from.id], from.Sent[to.id]; got > sent {
				j.violate(crashesTold, "a checkpoint has cell %d with %d messages from cell %d, which has sent %d", to.id, got, from.id, sent)
			}
		}
	}
	if len(saved) == int(j.app.cells()) {
		j.reach("whole cut checked")
	}
}

func (c *jobNode) watchPressure(w *cellexec.Worker) {
	var view inspect.Worker
	if c.load.app.floods && w.Inspect(&view, &inspect.Queues{}, false) && view.Slowed > 0 {
		c.load.reach("cell slowed")
		if phase := phases[c.order.Kind]; phase != "" {
			c.load.reach("cell slowed in " + phase)
		}
	}
}

func (j *jobLoad) noteCrash(victim *node) {
	if j.driver == nil {
		return
	}
	if phase := phases[j.jobNodes[victim.index].order.Kind]; phase != "" {
		j.reach("crash of a worker in " + phase)
	}
	for _, n := range j.living {
		if j.jobNodes[n.index].order.Kind == "migrate" {
			j.reach("crash beside a move")
		}
	}
}
