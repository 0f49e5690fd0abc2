package backbone

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/peer"
)

// These tests play one node's peers. Whole clusters are tested in internal/sim.

func id(i int) peer.ID { return peer.ID{byte(i >> 8), byte(i), 1} }

// newPolicy returns the root's policy, with backbone links to nodes 1 to links.
func newPolicy(links int) *Policy {
	p := New(id(0), dsdv.New(id(0)), rand.New(rand.NewPCG(1, 0)))
	for i := 1; i <= links; i++ {
		p.Learn(id(i))
		p.LinkUp(id(i))
		p.Receive(id(i), backUp)
		p.table.Receive(id(i), dsdv.Message{Updates: []dsdv.Update{{Dest: id(i), Seq: 1}}})
		p.RouteChanged(id(i))
	}
	p.Actions()
	return p
}

// bereft returns the root's policy once it has lost its links to nodes 1 to lost.
func bereft(lost int) *Policy {
	p := newPolicy(lost)
	for i := 1; i <= lost; i++ {
		p.LinkDown(id(i))
		p.RouteChanged(id(i))
	}
	return p
}

// pass ticks for a time, and returns what has become due.
func pass(p *Policy, d time.Duration) []Action {
	for range d / busyTick {
		p.Tick(p.lastTick + busyTick)
	}
	return p.Actions()
}

func expect(t *testing.T, got []Action, want ...Action) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("actions %+v, want %+v", got, want)
	}
}

func TestCrossedInvitationsAnswerEachOther(t *testing.T) {
	p := newPolicy(0)
	p.LinkUp(id(1))
	expect(t, p.Actions(), Action{Peer: id(1), Send: invite})
	if p.Has(id(1)) || !p.Wants(id(1)) {
		t.Error("a proposed link should be wanted, but not yet in the backbone")
	}
	p.Receive(id(1), invite)
	expect(t, p.Actions())
	if !p.Has(id(1)) || !p.table.Pending() {
		t.Error("the link did not reach the table")
	}
}

func TestCrossedReleasesAnswerEachOther(t *testing.T) {
	p := newPolicy(excessLinks + 1)
	expect(t, pass(p, 10*time.Second), Action{Peer: id(1), Send: release})
	p.Receive(id(1), release)
	expect(t, p.Actions())
	if _, routed := p.table.Lookup(id(1)); routed || p.Has(id(1)) {
		t.Error("the link is still in the table")
	}
}

func TestAFullNodeRationsUrges(t *testing.T) {
	p := newPolicy(fullLinks)
	next := 100
	answer := func(proposal, want Message) {
		t.Helper()
		next++
		p.LinkUp(id(next))
		p.Receive(id(next), proposal)
		expect(t, p.Actions(), Action{Peer: id(next), Send: want})
	}
	answer(invite, refuse)
	for range urgeBurst {
		answer(urge, accept)
	}
	answer(urge, refuse)
	answer(insist, accept)
	pass(p, urgeInterval)
	answer(urge, accept)
}

func TestAJoinerDrawsAFewDialsFromTheWholeList(t *testing.T) {
	p := newPolicy(0)
	for i := range 1000 {
		p.Learn(id(i))
	}
	expect(t, p.Actions())
	dials := pass(p, busyTick)
	if len(dials) != ownLinks || !slices.ContainsFunc(dials, func(a Action) bool { return a.Peer.Compare(id(100)) > 0 }) {
		t.Errorf("dials: %+v", dials)
	}
}

func TestDialsBackOffUntilTheAddressesChange(t *testing.T) {
	p := newPolicy(1)
	p.LinkDown(id(1))
	p.RouteChanged(id(1))
	failFor := func(d time.Duration) (dials int) {
		for range d / busyTick {
			for _, a := range pass(p, busyTick) {
				dials++
				p.DialFailed(a.Peer)
			}
		}
		return dials
	}
	if dials := failFor(reconnectTime); dials < 18 || dials > 40 {
		t.Errorf("%d dials during the rescue", dials)
	}
	if dials := failFor(time.Minute); dials < 25 || dials > 80 {
		t.Errorf("%d dials in the minute after it", dials)
	}
	failFor(absenceShare * maxBackoff)
	if dials := failFor(5 * time.Minute); dials < 10 || dials > 20 {
		t.Errorf("%d dials in five minutes, much later", dials)
	}
	p.Learn(id(1))
	expect(t, pass(p, busyTick), Action{Peer: id(1), Dial: true})
}

func TestTheLongLostTakeTurns(t *testing.T) {
	const lost, dialTime = 8, 5 * time.Second
	p := bereft(lost)
	dialled := map[peer.ID]bool{}
	for p.now < 2*longLost {
		late := p.now > longLost
		dials := pass(p, dialTime)
		if late && len(dials) > maxLongDials {
			t.Fatalf("%d dials at once after %v", len(dials), p.now)
		}
		for _, a := range dials {
			p.DialFailed(a.Peer)
			if late {
				dialled[a.Peer] = true
			}
		}
	}
	if len(dialled) != lost {
		t.Errorf("%d of %d had their turn", len(dialled), lost)
	}
}

// A node of a large cluster ticks once a second, and a failed dial stirs each tick.
func TestFailingDialsDoNotProlongThemselves(t *testing.T) {
	const lost, dialTime = 40, 5 * time.Second
	p := bereft(lost)
	begun := map[time.Duration][]Action{}
	for now := idleTick; now < abandonAfter+time.Minute; now += idleTick {
		p.Tick(now)
		if begun[now] = p.Actions(); now > longLost+dialTime && len(p.dials) > maxLongDials {
			t.Fatalf("%d dials at once after %v", len(p.dials), now)
		}
		for _, a := range begun[now-dialTime] {
			p.DialFailed(a.Peer)
		}
	}
	if len(p.members) > 0 {
		t.Errorf("%d members are still dialled after %v", len(p.members), p.lastTick)
	}
}

func TestALeaverKeepsItsLinkButIsNotDialled(t *testing.T) {
	p := newPolicy(1)
	p.Forget(id(1))
	if p.Knows(id(1)) || !p.Has(id(1)) {
		t.Error("a leaver should be forgotten, and still relay")
	}
	p.LinkDown(id(1))
	p.RouteChanged(id(1))
	expect(t, pass(p, time.Minute))
	if len(p.members)+len(p.lost)+len(p.routed) > 0 || p.Busy() {
		t.Error("something is left of it")
	}
}

func TestCallsInAnyOrderKeepTheBooksStraight(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	p := newPolicy(0)
	calls := []func(peer.ID){
		p.Learn, p.Forget, p.LinkUp, p.LinkUp, p.LinkDown, p.DialFailed,
		func(peer.ID) { pass(p, busyTick) },
		func(from peer.ID) { p.Receive(from, Message(rng.IntN(10))) },
		func(from peer.ID) {
			p.table.Receive(from, dsdv.Message{Updates: []dsdv.Update{{Dest: id(rng.IntN(40)), Seq: rng.Uint64N(3)}}})
		},
	}
	for step := range 20000 {
		calls[rng.IntN(len(calls))](id(rng.IntN(40)))
		for _, changed := range p.table.Changed() {
			p.RouteChanged(changed)
		}
		if p.degree != p.count(joined)+p.count(releasing) || len(p.members) != len(p.routed)+len(p.lost) || len(p.dials) > maxDials {
			t.Fatalf("step %d: degree %d, %d members, %d dials", step, p.degree, len(p.members), len(p.dials))
		}
	}
}
