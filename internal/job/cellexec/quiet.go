package cellexec

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
)

// transitWait is the time between polls that find only messages under way.
const transitWait = 2 * time.Millisecond

// polling is the search for quiet. The driver polls the workers, who answer when
// they are idle. One wave is not proof, since a message can slip from a worker
// that has yet to answer to one that has. Two with the same totals are, if no
// cell has moved meanwhile.
type polling struct {
	wave     uint64 // 0 if none is out
	last     *tally
	restedAt time.Time
}

// Quiet returns a call that ends once no handler runs, and no message is on its
// way to a cell.
func (d *Driver) Quiet() *delivery.Call {
	if d.input.repeating() { // the earlier run got past this
		return &delivery.Call{Done: true}
	}
	if d.quiet == nil {
		d.quiet = &delivery.Call{}
	}
	call := d.quiet
	d.step()
	return call
}

// sum adds up the messages of the whole generation, by the latest reports.
func (d *Driver) sum() tally {
	sum := d.gen.departed.plus(tally{Sent: d.gen.tally.Sent})
	for _, n := range d.nodes {
		if n.seat != nil {
			sum = sum.plus(n.tally)
		}
	}
	return sum
}

func (d *Driver) sendWave(kind orderKind, to func(*node) bool) uint64 {
	d.orders++
	for _, n := range d.where(to) {
		n.wave = d.orders
		d.env.SendFrame(job.DriverPort, n.endpoint(), job.KindOrder, encode(order{Kind: kind, No: n.wave}), nil)
	}
	return d.orders
}

func (d *Driver) answered(wave uint64) bool {
	return !d.anyNode(func(n *node) bool { return n.present() && n.wave == wave && n.Wave < wave })
}

// poll takes the search a step further, if anything waits for quiet. A replay
// that waits for output does too: quiet would show that it waits in vain.
func (d *Driver) poll() bool {
	g := d.gen
	allFed := g.fed.at == d.input.journal.End()
	wanted := g.awaitsQuiet || g.awaited != nil || allFed && (d.quiet != nil || g.behind > 0)
	switch {
	case !wanted || !g.running || g.moving || d.lastWave != 0:
		return false
	case g.wave == 0 && d.env.Passed(g.restedAt):
		g.wave = d.sendWave(orderPoll, (*node).hasCells)
		return true
	case g.wave == 0 || !d.answered(g.wave):
		return false
	}
	sum := d.sum()
	switch g.wave = 0; {
	case g.last == nil || *g.last != sum:
		g.last = &sum
	case sum.Sent != sum.Handled+sum.Queued, !g.awaitsQuiet && g.behind > 0 && sum.Output != g.tally.Output:
		// All are idle and answer at once, while messages are under way.
		g.restedAt = d.env.Now().Add(transitWait)
	default:
		d.foundQuiet(sum.Queued)
	}
	return true
}

func (d *Driver) foundQuiet(putOff int64) {
	g, in := d.gen, &d.input
	switch {
	case g.awaitsQuiet:
		g.awaitsQuiet, g.fed.at = false, g.afterWait
	case g.behind > 0:
		for _, from := range slices.Sorted(maps.Keys(d.output.seen)) {
			if g.heard[from].count < d.output.seen[from].count {
				d.fail(notRepeated(from))
			}
		}
	default:
		if !in.quiet {
			d.fail(in.journal.Append([]byte{entryQuiet}, nil))
			in.quiet, g.fed.at = true, in.journal.End()
		}
		if d.quiet.Done = true; putOff > 0 {
			d.quiet.Err = fmt.Errorf("the job is stuck: nothing runs, and the cells put off %d message(s) for later", putOff)
		}
		d.quiet = nil
	}
}
