package distribution

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// A receiver that is ready waits gatherTime for others to be planned with it, and
	// up to gatherLimit while some are known to be coming.
	gatherTime  = 20 * time.Millisecond
	gatherLimit = time.Second
	// roundLimit is how long a round of probes may take.
	roundLimit = 3 * time.Second
	// A file of up to smallBytes goes straight from the source to each receiver, over the
	// existing paths. A new link would cost more than it saves.
	smallBytes = 16 << 10

	// stallLimit is how long a receiver may stand still while its parent has more.
	stallLimit = 5 * time.Second
	// A receiver has failed after giveUpLimit without progress. The final sync to its disk
	// shows no progress, and gets syncLimit.
	giveUpLimit = time.Minute
	syncLimit   = 10 * time.Minute
)

var errChanged = errors.New("the file was changed while it was being sent")

// noParent is that of the origin, and of a receiver that has not been placed.
const noParent index = -1

// entry is what the tracker knows of a node.
type entry struct {
	node   peer.ID
	addr   netip.AddrPort
	report report // the latest
	order  order  // the latest
	parent index
	gone   bool // its stream has ended
	// avoided is set once it has held others up. No latecomer is placed behind it.
	avoided bool

	readyAt    time.Time // when it began to want a parent
	movedAt    time.Time // when it last made progress, or could make none
	attachedAt time.Time // when it was last given a parent
	starvedAt  time.Time // when it last said that it waits for bytes
}

func (e *entry) supplier() supplier { return supplier{e.node, e.report.FileID} }

func (e *entry) finished() bool { return e.report.Phase >= complete }

// supplies reports whether others could pull from it, now or once it has a parent.
func (e *entry) supplies() bool {
	return !e.gone && !e.avoided && e.report.Phase >= receiving && e.report.Phase != failed
}

func (e *entry) unplaced() bool { return e.report.Phase == receiving && e.parent == noParent }

// tracker decides who pulls from whom. It is a state machine: reports and the time go
// in, and each entry's order comes out.
type tracker struct {
	size    int64
	entries []*entry // by index
	samples []sample
	rng     *rand.Rand

	// While delays are being measured, fresh has the receivers that are to get a parent.
	// Otherwise it is nil.
	fresh              map[index]bool
	round              int
	awaited            map[index]index // whom each is measuring
	probedAt, deadline time.Time
}

func newTracker(size int64, source supplier, addr netip.AddrPort, rng *rand.Rand) *tracker {
	first := &entry{node: source.Node, addr: addr, parent: noParent, report: report{Phase: complete, FileID: source.FileID, Have: size}}
	return &tracker{size: size, entries: []*entry{first}, rng: rng, awaited: map[index]index{}}
}

func (t *tracker) admit(now time.Time, node peer.ID, addr netip.AddrPort) index {
	t.entries = append(t.entries, &entry{node: node, addr: addr, parent: noParent, movedAt: now})
	return index(len(t.entries) - 1)
}

// onReport takes a receiver's report.
func (t *tracker) onReport(now time.Time, s index, r report) {
	e := t.entries[s]
	if e.report.Phase == failed {
		return
	}
	old := e.report
	if e.report = r; r.Phase != old.Phase {
		e.readyAt = now
	}
	if r.Phase != old.Phase || r.Have != old.Have || r.Steps != old.Steps {
		e.movedAt = now
	}
	if r.Starved {
		e.starvedAt = now
	}
	if from, ok := t.awaited[s]; ok && r.Probed == e.order.Probe.Number {
		t.samples = append(t.samples, sample{edge{from, s}, r.Delay})
		delete(t.awaited, s)
	}
	switch {
	case r.Phase == failed:
		t.bypass(now, s)
	case r.Phase != receiving || e.parent == noParent || r.Parent != e.order.Parent:
	case r.Mismatch && e.parent == origin: // links do not alter bytes
		t.abort(errChanged)
	case r.Relay != peer.ID{} && t.size > smallBytes:
		t.useRelay(now, s, r.Relay)
	}
}

// drop gives a receiver up. It has failed with err, unless it has finished.
func (t *tracker) drop(now time.Time, s index, err error) {
	e := t.entries[s]
	if e.gone = true; !e.finished() {
		e.report.Phase, e.report.Error = failed, err.Error()
	}
	t.bypass(now, s)
}

// abort tells all that have not finished to give up.
func (t *tracker) abort(reason error) {
	for _, e := range t.entries {
		if !e.finished() {
			e.order.Abort = reason.Error()
		}
	}
}

// step does what is due.
func (t *tracker) step(now time.Time) {
	t.checkProgress(now)
	if t.fresh == nil && !t.beginMeasuring(now) {
		return
	}
	for to, from := range t.awaited {
		if now.Sub(t.probedAt) >= roundLimit || !t.entries[to].supplies() {
			t.samples = append(t.samples, sample{edge{from, to}, unreachable})
			delete(t.awaited, to)
		}
	}
	if len(t.awaited) > 0 {
		return
	}
	c := t.topology()
	if t.round == 1 {
		t.deadline = now.Add(c.budget(t.size))
	}
	if t.size > smallBytes && len(c.nodes) > 2 && (t.round <= 1 || now.Before(t.deadline)) {
		for _, probe := range c.probes(t.round, t.fresh, t.rng) {
			o := &t.entries[probe.to].order
			o.Probe = probeOrder{o.Probe.Number + 1, t.entries[probe.from].node}
			t.awaited[probe.to] = probe.from
		}
		if t.round, t.probedAt = t.round+1, now; len(t.awaited) > 0 {
			return
		}
	}
	t.place(now, c)
}

// beginMeasuring reports whether it is time to measure for new receivers, and begins that.
func (t *tracker) beginMeasuring(now time.Time) bool {
	fresh := map[index]bool{}
	var longest time.Duration
	wait := gatherTime
	for s, e := range t.entries {
		if e.unplaced() {
			fresh[index(s)], longest = true, max(longest, now.Sub(e.readyAt))
		} else if e.report.Phase == checking && t.size > smallBytes {
			wait = gatherLimit
		}
	}
	if longest < wait {
		return false
	}
	t.fresh, t.round = fresh, 0
	return true
}

// topology returns what is known of the fresh nodes, and of those that could supply them.
func (t *tracker) topology() topology {
	var c topology
	included := map[index]bool{}
	for s, e := range t.entries {
		if e.supplies() && (!e.unplaced() || t.fresh[index(s)]) {
			c.nodes, included[index(s)] = append(c.nodes, index(s)), true
		}
	}
	slices.SortStableFunc(c.nodes, func(a, b index) int { return t.entries[a].addr.Compare(t.entries[b].addr) })
	c.samples = slices.DeleteFunc(slices.Clone(t.samples), func(s sample) bool { return !included[s.from] || !included[s.to] })
	return c
}

// place ends the measuring, and gives the fresh nodes their parents.
func (t *tracker) place(now time.Time, c topology) {
	parents := map[index]index{}
	for _, s := range c.nodes {
		if parent := t.entries[s].parent; parent != noParent {
			parents[s] = parent
		}
	}
	for _, e := range plan(c, parents, t.fresh) {
		if t.size <= smallBytes {
			e.from = origin
		}
		t.attach(now, e.to, e.from)
	}
	t.fresh = nil
	t.samples = slices.DeleteFunc(t.samples, func(s sample) bool { return t.entries[s.from].gone || t.entries[s.to].gone })
}

func (t *tracker) attach(now time.Time, s, parent index) {
	e := t.entries[s]
	e.parent, e.order.Parent, e.attachedAt = parent, t.entries[parent].supplier(), now
}

// bypass joins the chain around a node. The order of the rest stays, and with it
// the number of times that a slow link is crossed.
func (t *tracker) bypass(now time.Time, s index) {
	if s == origin {
		return
	}
	t.entries[s].avoided = true
	above := max(t.entries[s].parent, origin)
	for child, e := range t.entries {
		if e.parent == s {
			t.attach(now, index(child), above)
		}
	}
}

// skipParent has a receiver pull from its parent's parent. Others that pull from that
// parent stay, because the fault may be this receiver's own.
func (t *tracker) skipParent(now time.Time, s index) {
	if parent := t.entries[s].parent; parent != origin {
		t.entries[parent].avoided = true
		t.attach(now, s, max(t.entries[parent].parent, origin))
	}
}

// checkProgress repairs the chain around stalled receivers, and gives them up in the end.
func (t *tracker) checkProgress(now time.Time) {
	for s, e := range t.entries {
		if e.finished() {
			continue
		}
		if e.report.Phase == waiting || e.unplaced() || e.report.Phase == receiving && t.entries[e.parent].report.Have <= e.report.Have {
			e.movedAt = now
		}
		limit := giveUpLimit
		if e.report.Phase == syncing {
			limit = syncLimit
		}
		switch still := now.Sub(e.movedAt); {
		case still >= limit:
			t.drop(now, index(s), fmt.Errorf("it has made no progress for %v", limit))
		case e.report.Phase != receiving || min(still, now.Sub(e.attachedAt)) < stallLimit:
		case now.Sub(e.starvedAt) < stallLimit/2: // it asks, and its parent does not deliver
			t.skipParent(now, index(s))
		default:
			t.bypass(now, index(s))
		}
	}
}

// useRelay has a receiver pull from the relay between it and its parent, if that
// takes part. The bytes would leave the relay anyway, and need not come to it twice.
func (t *tracker) useRelay(now time.Time, s index, node peer.ID) {
	relay := index(slices.IndexFunc(t.entries, func(e *entry) bool { return e.node == node && e.supplies() && !e.unplaced() }))
	if relay < 0 || relay == s {
		return
	}
	for above := relay; above != noParent; above = t.entries[above].parent {
		if above == s {
			t.attach(now, relay, t.entries[s].parent)
			break
		}
	}
	t.attach(now, s, relay)
}
