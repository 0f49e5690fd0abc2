package sim

// Moves, checkpoints and recoveries are brief, and faults at random times would
// seldom meet them. So the simulator reads the driver's orders as they arrive, and
// the workers' reports. If their form changes, the test of coverage tells.

import (
	"bytes"
	"encoding/json"
	"strings"
)

// spiedOrder is an order that a worker has not reported as done.
type spiedOrder struct {
	Kind  string
	No    uint64
	Transfers []struct{}

	job     string
	encoded []*testCell // copies of the cells as they were encoded under it, in order
}

// spiedCut is the cells that have been saved for one checkpoint.
type spiedCut struct {
	job   string
	no    uint64
	cells [maxCells]*testCell
}

// phases names what the orders are part of.
var phases = map[string]string{
	"create": "a start", "give": "a move", "cut": "a checkpoint", "seal": "a checkpoint",
	"copy": "a hand-over of copies", "restore": "a recovery", "post": "a recovery", "retire": "a leave",
}

// jsonIn returns the object that ends head, if one with the given field does.
func jsonIn(head []byte, field string) []byte {
	if i := bytes.Index(head, []byte(`{"`+field+`":`)); i >= 0 {
		return head[i:]
	}
	return nil
}

// numberIn reads one field, at a fraction of the cost of decoding them all.
func numberIn(object []byte, field string) (n uint64) {
	_, digits, _ := bytes.Cut(object, []byte(`"`+field+`":`))
	for ; len(digits) > 0 && '0' <= digits[0] && digits[0] <= '9'; digits = digits[1:] {
		n = 10*n + uint64(digits[0]-'0')
	}
	return n
}

func (j *jobLoad) spyOnOrder(n *node, id string, head []byte) {
	o := spiedOrder{job: id}
	text := jsonIn(head, "Kind")
	if text == nil || json.Unmarshal(text, &o) != nil {
		return
	}
	j.note("%v is ordered: %s", n, text)
	if o.Kind == "settle" && j.harsh && j.trials < maxTrials && j.oneIn(3*len(j.living)) {
		j.trials++
		j.aimAt(n)
	}
	if phases[o.Kind] == "" {
		return
	}
	j.crews[n.index].order = o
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
	if j.jittery && via != nil && bytes.Contains(head, []byte(`{"Kind":"cut"`)) && j.oneIn(2) {
		via.stall(j.upTo(10 * (j.latency + j.taskTime)))
	}
}

// aimAt strikes n or a bystander, while n is likely to be at work on its order.
func (j *jobLoad) aimAt(n *node) {
	j.after(j.upTo(j.taskTime+j.latency), func() {
		if victim := pick(j.world, n, pick(j.world, j.living...)); !j.healed && !victim.dead {
			j.strike(victim)
		}
	})
}

func (j *jobLoad) noteOrder(o spiedOrder) {
	switch {
	case o.Kind == "copy":
		j.reach("copies handed on")
	case o.Kind == "create" && j.driver != nil && j.driver.Progress().Recoveries > 0:
		j.reach("recovery from the input")
	case o.Kind == "restore" && len(o.Transfers) > 0:
		j.reach("recovery from memory")
	}
}

func (j *jobLoad) spyOnReport(from *node, head []byte) {
	c, text := j.crews[from.index], jsonIn(head, "Zone")
	if text == nil {
		return
	}
	j.note("%v reports: %s", from, text)
	if done := numberIn(text, "Done"); c.order.job == j.driver.id && done >= c.order.No {
		if c.order.Kind == "cut" && done == c.order.No {
			j.checkCut(c.order)
		}
		c.order = spiedOrder{}
	}
	if numberIn(text, "Dropped") > 0 {
		j.reach("copy that did not fit")
	}
	if strings.Contains(j.driver.Progress().Waiting, "park") {
		j.reach("job parked")
	}
}

// checkCut adds one worker's cells to a checkpoint, and sees that no cell has had a
// message which its sender has yet to send. Few checkpoints are tried by a crash.
func (j *jobLoad) checkCut(o spiedOrder) {
	if j.cut.job != o.job || j.cut.no != o.No {
		j.cut = spiedCut{job: o.job, no: o.No}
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

func (j *jobLoad) noteCrash(victim *node) {
	if j.driver == nil {
		return
	}
	if phase := phases[j.crews[victim.index].order.Kind]; phase != "" {
		j.reach("crash of a worker in " + phase)
	}
	for _, n := range j.living {
		if j.crews[n.index].order.Kind == "give" {
			j.reach("crash beside a move")
		}
	}
}
