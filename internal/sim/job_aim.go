package sim

// Moves, checkpoints and recoveries are brief, and faults at random times would
// seldom meet them. So the simulator reads the driver's orders as they arrive. No
// check depends on that, and if their form changes, the coverage test tells.

import (
	"bytes"
	"encoding/json"
	"strings"
)

// spiedOrder is an order that a worker has not reported as done.
type spiedOrder struct {
	Kind  string
	No    uint64
	Gifts []struct{}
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

func (j *jobLoad) spyOnOrder(n *node, head []byte) {
	var o spiedOrder
	text := jsonIn(head, "Kind")
	if text == nil || json.Unmarshal(text, &o) != nil {
		return
	}
	j.note("%v is ordered: %s", n, text)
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
		j.After(j.upTo(j.taskTime+j.latency), func() {
			if victim := pick(j.world, n, pick(j.world, j.living...)); !j.healed && !victim.dead {
				j.strike(victim)
			}
		})
	}
}

func (j *jobLoad) noteOrder(o spiedOrder) {
	if j.driver == nil || o.Kind != "create" && o.Kind != "restore" {
		return
	}
	switch p := j.driver.Progress(); {
	case o.Kind == "create" && p.Recoveries > 0:
		j.reach("recovery from the input")
	case o.Kind == "restore" && len(o.Gifts) > 0:
		j.reach("recovery from memory")
	}
}

func (j *jobLoad) spyOnReport(from *node, head []byte) {
	c, text := j.crews[from.index], jsonIn(head, "Zone")
	if text == nil {
		return
	}
	j.note("%v reports: %s", from, text)
	var report struct {
		Done    uint64
		Dropped int
	}
	if c.order.Kind != "" && json.Unmarshal(text, &report) == nil {
		if report.Done >= c.order.No {
			c.order = spiedOrder{}
		}
		if report.Dropped > 0 {
			j.reach("copy that did not fit")
		}
	}
	if strings.Contains(j.driver.Progress().Waiting, "park") {
		j.reach("job parked")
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
