package routing

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Two nodes behind NATs get a link by hole punching. Each asks others how its
// UDP port looks from outside, and tells the other over the routed path. Then
// both dial at once, by QUIC, from that same port. Each one's packets open its
// own NAT to the other's, and QUIC repeats its first packet until one passes.
// It fails where a NAT picks a new port for each destination.
const (
	// maxObservers is how many nodes are asked. Those on our side of a NAT see
	// nothing of it.
	maxObservers = 4
	observeWait  = time.Second
	// observationLife is under the 30 s for which NATs keep an idle UDP mapping.
	observationLife = 20 * time.Second
)

// observations holds the addresses at which others have lately seen this node's UDP port.
type observations struct {
	mu    sync.Mutex // held while asking, so that many attempts share one round
	addrs []string
	until time.Time
}

func (o *Overlay) publicAddrs() []string {
	s := &o.observations
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.until) {
		return s.addrs
	}
	observers := o.observers()
	if len(observers) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(o.life, observeWait)
	defer cancel()
	s.addrs = nil
	for _, seen := range cond.Map(observers, func(t target) netip.AddrPort {
		seen, _ := o.endpoint.Observe(ctx, t.id, []string{t.reached.String()}) // without UDP there is nothing to see
		return seen
	}) {
		if seen.IsValid() && !slices.Contains(s.addrs, seen.String()) {
			s.addrs = append(s.addrs, seen.String())
		}
	}
	s.until = time.Now().Add(observationLife)
	return s.addrs
}

// observers returns nodes to ask how this one's UDP port looks from outside. This node
// has dialled them before, and so can dial them again.
func (o *Overlay) observers() (all []target) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, t := range o.targets {
		if ip := t.reached.Addr(); ip.IsValid() && !ip.IsLoopback() && o.nextHop(id) != nil {
			all = append(all, *t)
		}
	}
	// Nodes at public addresses, and then seeds, are the likeliest to be outside.
	rank := func(t target) (rank int) {
		if t.reached.Addr().IsPrivate() {
			rank += 2
		}
		if t.seed == "" {
			rank++
		}
		return rank
	}
	slices.SortFunc(all, func(a, b target) int { return cmp.Compare(rank(a), rank(b)) })
	return all[:min(len(all), maxObservers)]
}

// punch asks a node to dial the sender by QUIC.
var punch = rpc.Notice[punchOffer]{Name: "punch", Datagram: true}

type punchOffer struct {
	Addrs []string
	// Proposal is set in the first of the two offers, which asks for the second.
	Proposal bool
}

func (o *Overlay) proposePunch(t *target, a *attempt) {
	if !o.endpoint.Uses(link.QUIC) {
		return
	}
	// Even with no observed address, this node may be open and the other behind a NAT.
	if addrs := o.publicAddrs(); o.underWay(t, a) {
		punch.Send(o.rpc, t.id, punchOffer{Addrs: addrs, Proposal: true})
	}
}

// punch does our half, and for a proposal first tells the other what to dial.
func (o *Overlay) punch(with peer.ID, offer punchOffer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.endpoint.Uses(link.QUIC) || o.hasLeft(with) {
		return
	}
	t := o.target(with)
	o.dialOnRequest(t, &t.punching, func() {
		if offer.Proposal {
			punch.Send(o.rpc, with, punchOffer{Addrs: o.publicAddrs()})
		}
		if len(offer.Addrs) > 0 {
			o.dial(with, link.QUIC, offer.Addrs, link.Optional, true)
		}
	})
}
