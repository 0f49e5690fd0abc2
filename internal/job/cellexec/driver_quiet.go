package cellexec

import (
	"cmp"
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
)

// transitWait is the time between waves that find only messages in transit.
const transitWait = 2 * time.Millisecond

// After eagerWaves that find the cells at work, waves come in pairs, transitWait apart.
// Cells that wait for each other's short messages are often idle, and each answer delays them.
const eagerWaves = 4

// quietDetector is termination detection by counting messages. The driver polls the
// workers in waves, and each answers when it is idle. One wave is not proof, since a
// message can slip from a worker that has yet to answer to one that has. Two waves
// with the same totals are, if no cell has moved meanwhile.
type quietDetector struct {
	wave     uint64  // 0 if none is out
	last     *counts // the totals of the last wave
	changes  int     // the waves in a row that have found new totals
	nextWave time.Time
}

// Quiet returns a call that ends once no handler runs, and no message is on its
// way to a cell.
func (d *Driver) Quiet() *delivery.Call {
	if d.replaying && !d.input.repeating() && d.output.unread() == 0 { // only this wait was left
		d.earlier = d.base.elapsed
	}
	if d.input.repeating() || d.replaying { // the earlier run got past this
		return &delivery.Call{Done: true}
	}
	call := cmp.Or(d.quiet, &delivery.Call{})
	d.quiet = call
	d.step()
	return call
}

// totals adds up the messages of the whole generation, by the latest reports.
func (g *generation) totals() counts {
	sum := counts{Sent: g.sent}
	for _, t := range g.traffic {
		sum = counts{sum.Sent + t.Sent, sum.Handled + t.Handled, sum.Queued + t.Queued, sum.Output + t.Output}
	}
	return sum
}

func (d *Driver) sendWave(kind orderKind, to func(*job.Member) bool) uint64 {
	d.lastOrder++
	for _, m := range d.members.Where(to) {
		m.LastWave = d.lastOrder
		d.sendOrder(m, order{Kind: kind, No: m.LastWave})
	}
	return d.lastOrder
}

func (d *Driver) answered(wave uint64) bool {
	return !d.members.Any(func(m *job.Member) bool { return m.Active() && m.LastWave == wave && m.Wave < wave })
}

// detectQuiet sends or evaluates a wave, if anything waits for quiet. A replay that
// waits for output counts too: quiet would show that the output is not coming.
func (d *Driver) detectQuiet() bool {
	g, q := d.gen, &d.gen.detector
	allFed := g.fed.at == d.input.journal.End()
	wanted := g.awaitsQuiet || g.awaitedOutput != nil || allFed && (d.quiet != nil || g.behind > 0)
	switch {
	case !wanted || !g.running() || g.phase == phaseMigrating || d.stage >= stageCollecting:
		return false
	case q.wave == 0 && d.env.Passed(q.nextWave):
		q.wave = d.sendWave(orderPoll, (*job.Member).HasCells)
		return true
	case q.wave == 0 || !d.answered(q.wave):
		return false
	}
	sum := g.totals()
	if q.wave = 0; q.last == nil || *q.last != sum {
		if q.last, q.changes = &sum, q.changes+1; q.changes >= eagerWaves && q.changes%2 == 0 {
			q.nextWave = d.env.Now().Add(transitWait)
		}
		return true
	}
	switch q.changes = 0; {
	case sum.Sent != sum.Handled+sum.Queued, !g.awaitsQuiet && g.behind > 0 && sum.Output != g.outputs:
		// All workers are idle and answer at once, while messages are in transit.
		q.nextWave = d.env.Now().Add(transitWait)
	case g.awaitsQuiet:
		g.awaitsQuiet, g.fed.at = false, g.afterWait
	case g.behind > 0:
		d.fail(notRepeated(d.cellsBehind()[0]))
	default:
		d.endQuietCall(sum.Queued)
	}
	return true
}

func (d *Driver) endQuietCall(putOff int64) {
	if in := &d.input; !in.endsQuiet {
		d.fail(in.journal.Append([]byte{entryQuiet}, nil))
		in.endsQuiet, d.gen.fed.at = true, in.journal.End()
	}
	if d.quiet.Done = true; putOff > 0 {
		d.quiet.Err = fmt.Errorf("the job is stuck: nothing runs, and the cells put off %d message(s) for later", putOff)
	}
	d.quiet = nil
}
