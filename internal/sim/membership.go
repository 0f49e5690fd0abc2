package sim

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// membership drives a node's failure detector as [discovery.Membership] does.
type membership struct {
	detector *discovery.Detector
	// workers and traits are what the node says of itself.
	workers int
	traits  discovery.Traits
	// changed and endings make up the next survey.
	changed []*remote
	endings []routing.Ending
	// reviewDue is set while a review is scheduled. None comes before restUntil.
	reviewDue bool
	restUntil time.Duration

	watched []*node // those whose lifelines it has open
	deaths  []*node // those that it has heard of
}

// member is what membership knows of one other node.
type member struct {
	touched bool // it is in the next survey
	listed  bool // its entry on the member list has been asked for
	left    bool // it has said goodbye
	present bool // by the detector's last report
	died    bool // a witness has seen it die
	// resetUntil and refusedUntil are as in the overlay.
	resetUntil, refusedUntil time.Duration
	// held is the frames that wait for it to come back, and holds counts such waits.
	held  []flow.Record
	holds int
}

// joinThrough dials a seed until it answers, and learns the members that it knows.
func (n *node) joinThrough(seed *node) {
	linked := func(l *link) {
		l.carry(0, func() {
			known := filter(n.world.nodes, func(other *node) bool { return other == seed || seed.policy.Knows(other.id) })
			seed.learn(n)
			l.back.carry(0, func() { n.learn(known...) })
		})
	}
	n.dial(seed, linked, func() {
		if !seed.dead {
			n.joinThrough(seed)
		}
	})
}

// members returns the node itself, and those that its failure detector has as present.
func (n *node) members() []*node {
	return filter(n.world.nodes, func(other *node) bool { return other == n || n.remote(other).present })
}

// joined reports whether a real node's join would have returned: the members that it has
// been told of are present, or it has waited long enough for them.
func (n *node) joined() bool {
	awaited := func(other *node) bool { return other != n && n.policy.Knows(other.id) && !n.remote(other).present }
	return n.world.now-n.startedAt >= discovery.RouteWait || !slices.ContainsFunc(n.world.living, awaited)
}

// learn lets the backbone policy dial some nodes.
func (n *node) learn(others ...*node) {
	for _, other := range others {
		if !n.policy.Knows(other.id) && !n.remote(other).left && !n.remote(other).died {
			n.policy.Learn(other.id)
		}
	}
}

// touch puts the node into the next survey. Once it has a route, its entry on the
// member list follows a little later, in place of memberlist's gossip.
func (r *remote) touch() {
	n := r.near
	if r.via != nil && !r.listed {
		r.listed = true
		n.after(n.world.upTo(4*n.world.latency), func() {
			n.detector.List(r.far.id, r.far.metadata(), 0)
			n.reviewSoon()
		})
	}
	if !r.touched {
		r.touched, n.changed = true, append(n.changed, r)
		n.reviewSoon()
	}
}

func (n *node) metadata() discovery.Metadata {
	meta := discovery.Metadata{Revision: 1, Workers: uint32(n.workers), Traits: n.traits}
	meta.Contact.ID, meta.Lifeline.Machine = n.id, n.machine
	return meta
}

func (n *node) self() discovery.Member {
	self := discovery.Member{ID: n.id, Workers: n.workers, Traits: n.traits}
	if n.leaving {
		self.State = discovery.Leaving
	}
	return self
}

func (n *node) reviewSoon() {
	if !n.reviewDue {
		n.reviewDue = true
		n.after(max(0, n.restUntil-n.world.now), n.review)
	}
}

func (n *node) review() {
	w, survey := n.world, routing.Survey{Now: n.awake(), Endings: n.endings}
	for _, r := range n.changed {
		r.touched = false
		survey.Changed = append(survey.Changed, routing.Standing{
			Peer: r.far.id, Routed: r.via != nil && !r.left, Flow: r.out != nil, Silent: n.awake() < r.silentUntil,
			Refused: n.awake() < r.refusedUntil, Dead: r.died && r.link == nil,
		})
	}
	n.changed, n.endings = nil, nil
	n.reviewDue, n.restUntil = false, w.now+discovery.ReviewPause(len(w.living))
	self := n.self()
	for _, m := range n.detector.Review(self, survey) {
		w.note("%v sees %v as %v", n, w.node(m.ID), m.State)
		if h, ok := w.load.(*historyLoad); ok {
			h.report(n, w.node(m.ID), m.State)
		}
		if r := n.remote(w.node(m.ID)); m.State.Gone() {
			r.lose()
		} else if !r.present {
			r.admit()
		}
		if n.policy.Await(m.ID, m.State == discovery.Suspect); m.Away {
			w.reach("driver away")
		}
	}
	for _, id := range n.detector.Probes(self) {
		n.forward(w.node(id), 0, 0, func() { w.node(id).forward(n, 0, 0, n.detector.Answered) })
	}
	n.updateWitnesses()
	rested := n.restUntil
	w.after(discovery.ReviewInterval, func() {
		if n.restUntil == rested && n.detector.InDoubt() { // no review has come between
			n.reviewSoon()
		}
	})
}

// updateWitnesses opens the lifelines that the detector names. That of a dead node is gone.
func (n *node) updateWitnesses() {
	if n.machine == 0 {
		return
	}
	before := n.watched
	n.watched = nil
	for _, id := range n.detector.Watched(n.metadata()) {
		if other := n.world.node(id); !other.dead || slices.Contains(before, other) {
			n.watched = append(n.watched, other)
		}
	}
}

// kill ends the node's process on a machine that lives on. Its links may fall silent all
// the same, as those over QUIC do.
func (n *node) kill(silently bool) {
	w := n.world
	n.end(silently)
	for _, witness := range filter(w.living, func(other *node) bool { return slices.Contains(other.watched, n) }) {
		witness.after(w.upTo(w.latency), func() { witness.hearOfDeath(n) })
	}
}

// hearOfDeath passes a witness's news on over every link, and closes that to the dead node.
func (n *node) hearOfDeath(dead *node) {
	r := n.remote(dead)
	if r.died {
		return
	}
	n.world.note("%v hears that %v has died", n, dead)
	r.died, n.deaths = true, append(n.deaths, dead)
	r.touch()
	n.policy.Forget(dead.id)
	for _, l := range n.links {
		l.announce(dead)
	}
	if r.link != nil {
		n.expect(routing.TickInterval, r.link.down)
	}
}

func (l *link) announce(dead *node) { l.carry(0, func() { l.to.hearOfDeath(dead) }) }

// lose gives up the flow with a node that has left or failed.
func (r *remote) lose() {
	if r.open() {
		r.drop(r.epoch + 1)
	}
	if r.present && r.died {
		r.near.world.reach("death witnessed")
	}
	r.present = false
	if w := r.near.world; w.load != nil {
		// A firewall is a partition between its node and those that the node has yet to hear of.
		// They learn that it has been lifted only with their next dial, up to a second later.
		walled := r.far.refusing && !r.far.dead || r.far.firewallEnd > 0 && w.now-r.far.firewallEnd < time.Second
		w.harsh = w.harsh || walled && !r.far.policy.Knows(r.near.id)
		if !w.harsh && w.permits(r.near, r.far) && w.permits(r.far, r.near) {
			w.violate(crashesTold, "%v takes %v for failed, though they may dial each other and no fault has lasted", r.near, r.far)
		}
		w.load.lost(r.near, r.far)
	}
}

// admit opens the flow with a node that is new, or back.
func (r *remote) admit() {
	if r.died && r.link == nil {
		r.near.world.violate(crashesTold, "%v admits %v, which it knows to be dead", r.near, r.far)
	}
	again := r.dropped
	r.present, r.dropped = true, false
	// Without a workload there are no messages whose loss the node must hear of.
	if r.open(); again && r.near.world.load != nil {
		var notice flow.Record
		r.near.encoder.Encode(&notice, []byte{channelNotice}, nil, nil, buffer.Slice{})
		r.send(&notice)
	}
	for _, f := range r.held {
		r.send(&f)
	}
	r.held = nil
	r.near.learn(r.far)
	if load := r.near.world.load; load != nil {
		load.found(r.near, r.far)
	}
}

// hold keeps a frame in case its node comes back, as the overlay does.
func (r *remote) hold(rec *flow.Record) {
	rec.Hold()
	if r.held = append(r.held, *rec); len(r.held) > 1 {
		return
	}
	r.holds++
	this := r.holds
	r.near.after(routing.HoldTime, func() {
		if r.dropped && r.holds == this {
			r.held = nil
			r.lose()
		}
	})
}

// depart has the node say goodbye and end, once all its messages are handled.
func (n *node) depart() { n.departing = true }

// sayGoodbye stands in for the flood that tells the node's side that it has left.
func (n *node) sayGoodbye() {
	w := n.world
	w.note("%v says goodbye", n)
	n.end(false)
	for _, other := range filter(w.living, func(other *node) bool { return other.side == n.side }) {
		other.after(w.upTo(4*w.latency), func() {
			other.remote(n).left = true
			other.remote(n).reset(0)
			other.policy.Forget(n.id)
		})
	}
}
