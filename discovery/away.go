package discovery

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// A job ends when its driver fails. But flows and streams survive any outage as long as
// neither end declares the other Failed. So for a driver with a [Traits.DriverWait], both
// ends put that verdict off:
//
//   - The others keep the driver as Suspect, and mark it as Away.
//   - A driver without workers fails nobody while no member with workers answers it. The
//     outage is then most likely its own, and it could not go on with its job in any case.
//
// Routes do not show whether a driver is in touch, because in an outage its links time out
// one after another. So it sends probes.

const (
	// probesAtOnce is how many members each review probes. Some may be dead.
	probesAtOnce = 4
	// answerLasts is how long a driver counts as in touch after an answer.
	answerLasts = 2 * time.Second
)

// A probe is answered with an echo. Both are datagrams, so no full flow delays them.
var (
	probe = rpc.Notice[rpc.None]{Name: "probe", Datagram: true}
	echo  = rpc.Notice[rpc.None]{Name: "echo", Datagram: true}
)

// probing is what a driver's detector knows from its probes.
type probing struct {
	answered     bool          // since the last review
	inTouchUntil time.Duration // by the surveys' clock
	cutOff       bool          // whether the last review has put off a failure for want of an answer
	probed       int           // counts the probes, so that the members take turns
}

// Answered notes that a member has answered a probe.
func (d *Detector) Answered() { d.answered = true }

// Probes returns the members to probe after a review.
func (d *Detector) Probes(self Member) (ids []peer.ID) {
	undecided := false
	for _, rec := range d.due {
		undecided = undecided || rec.unreachable && !rec.away
	}
	if !undecided || !self.needsAnswers() {
		return nil
	}
	workers := d.where(func(rec *record) bool { return rec.routed && rec.meta.Workers > 0 })
	slices.SortFunc(workers, peer.ID.Compare)
	for range min(len(workers), probesAtOnce) {
		d.probed++
		ids = append(ids, workers[d.probed%len(workers)])
	}
	return ids
}

// needsAnswers reports whether the node fails others only while its probes are answered.
func (m Member) needsAnswers() bool { return m.DriverWait > 0 && m.Workers == 0 && m.State != Leaving }

// inTouch takes in the answers since the last review, and reports whether there is a recent one.
func (p *probing) inTouch(now time.Duration) bool {
	if p.answered {
		p.answered, p.inTouchUntil = false, now+answerLasts
	}
	return now < p.inTouchUntil
}

// excuse restarts the timeouts of the unreachable nodes while this one is out of touch itself.
// Once back, it needs a moment to get all its routes again.
func (d *Detector) excuse(self Member, now time.Duration) {
	if d.cutOff = false; d.inTouch(now) || !self.needsAnswers() {
		return
	}
	for _, rec := range d.due {
		// The first answer takes a review or two, which must not make every timeout longer.
		if absent := now - rec.unreachableSince; rec.unreachable && absent >= suspectAfter && absent < self.DriverWait {
			rec.excusedUntil, rec.silent, rec.refused = now, false, false
			d.cutOff = d.cutOff || absent >= FailAfter && rec.meta.Workers > 0
		}
	}
}

// wait returns how long the node may be away. One whose port has refused a dial has most
// likely been killed. A leave has a deadline, so a leaver neither waits nor is waited for.
func (rec *record) wait(self Member) time.Duration {
	if !rec.present || rec.dead || rec.refused || rec.abandoned || rec.leaving || self.State == Leaving {
		return 0
	}
	return rec.meta.DriverWait
}

// Abandon stops waiting for a driver: it fails like any other node, and at once if it is Away.
func (m *Membership) Abandon(id peer.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.detector.record(id).abandoned = true
	m.wake()
}

// UntilAway returns a context that ends with ctx, or when a member is Away. So a call
// to the member need not wait for its return, except between the processes of one program. A
// subscriber must not call UntilAway.
func (m *Membership) UntilAway(ctx context.Context, id peer.ID) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	m.mu.Lock()
	other, scope := m.members[id], m.self.Scope
	m.mu.Unlock()
	if other.DriverWait == 0 || scope != "" && other.Scope == scope {
		return ctx, cancel
	}
	unsubscribe := m.Subscribe(func(member Member) {
		if member.ID == id && member.Away {
			cancel()
		}
	})
	return ctx, func() {
		unsubscribe()
		cancel()
	}
}

func (m *Membership) handleProbes() {
	e := m.net.RPC()
	probe.Handle(e, func(from peer.ID, none rpc.None) { echo.Send(e, from, none) })
	echo.Handle(e, func(peer.ID, rpc.None) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.detector.Answered()
	})
}
