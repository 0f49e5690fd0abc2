package discovery

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Gossip alone would take many seconds to tell a large cluster of a joiner, and
// never merges the sides of a partition. Routes do both at once. So a node that has
// a route to one that is not on its list exchanges lists with the next hop, and
// the entry follows the route through the cluster.

const (
	// syncPause, times the number of entries, is the pause after an exchange. An exchange
	// carries the whole list, so this bounds what it costs a second.
	syncPause = 5 * time.Millisecond
	// syncTimeout bounds the wait for the next hop to have an entry.
	syncTimeout = 2 * time.Second
	// With more than fewUnlisted entries missing, many nodes are joining at once. A node
	// then lets up to maxDeferrals pauses pass while the number grows, so that one
	// exchange brings them all.
	fewUnlisted  = 4
	maxDeferrals = 8
)

// awaitEntry returns once the called node has a member's entry. An exchange with that
// node would be useless before.
var awaitEntry = rpc.Method[peer.ID, rpc.None]{Name: "await entry", Resend: syncTimeout / 2}

func (m *Membership) serveAwaitEntry(ctx context.Context, _, id peer.ID) (rpc.None, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	m.mu.Lock()
	defer m.mu.Unlock()
	return rpc.None{}, m.listed.Until(ctx, &m.mu, func() bool { return m.detector.isListed(id) })
}

// sync fetches the entries that the list lacks, until the membership is closed.
func (m *Membership) sync() {
	for missing, deferrals := 0, 0; ; {
		select {
		case <-m.syncDue:
		case <-m.life.Done():
			return
		}
		m.mu.Lock()
		unlisted := m.detector.unlisted()
		routed := m.detector.routed
		m.mu.Unlock()
		growing := len(unlisted) > max(missing, fewUnlisted)
		if missing = len(unlisted); missing == 0 {
			continue
		}
		pause := syncPause * time.Duration(routed)
		if deferrals++; !growing || deferrals > maxDeferrals {
			deferrals, pause = 0, syncPause*time.Duration(1+routed-missing)
			id := unlisted[rand.N(missing)]
			if err := m.fetch(id, missing <= fewUnlisted); err != nil {
				m.log.Debug("no exchange of member lists", "for", id.Short(), "why", err)
				pause = max(pause, ReviewInterval)
			}
		}
		if cond.Sleep(m.life, pause) != nil {
			return
		}
		cond.Offer(m.syncDue, struct{}{})
	}
}

// fetch gets a member's entry, from the next hop if viaNextHop is set and that gets it
// in time. Otherwise it asks the member itself.
func (m *Membership) fetch(id peer.ID, viaNextHop bool) error {
	route, ok := m.net.Route(id)
	if !ok {
		return rpc.ErrNoRoute
	}
	if viaNextHop && route.Via != id {
		ctx, cancel := context.WithTimeout(m.life, syncTimeout)
		defer cancel()
		if _, err := awaitEntry.Call(ctx, m.net.RPC(), route.Via, id); err == nil {
			id = route.Via
		}
	}
	return m.list.Load().exchange(id)
}

// status tells the others that a member is leaving or has new addresses. It is faster
// than gossip, and arrives in order with the member's messages.
var status = rpc.Notice[statusNotice]{Name: "status"}

type statusNotice struct {
	Leaving  bool
	Metadata Metadata
}

func (m *Membership) status() statusNotice {
	m.mu.Lock()
	defer m.mu.Unlock()
	return statusNotice{m.leaving, m.self}
}

func (m *Membership) sendStatus(to peer.ID) { status.Send(m.net.RPC(), to, m.status()) }

func (m *Membership) broadcastStatus() {
	for _, member := range m.Members() {
		if member.ID != m.net.ID() {
			m.sendStatus(member.ID)
		}
	}
}

// receiveStatus may get an older notice after a newer one, which then changes nothing.
func (m *Membership) receiveStatus(from peer.ID, notice statusNotice) {
	notice.Metadata.Contact.ID = from
	m.mu.Lock()
	m.detector.expect(from, time.Now()) // keeps the record until there is a route
	rec := m.detector.record(from)
	rec.leaving = rec.leaving || notice.Leaving
	newer := rec.update(notice.Metadata)
	m.mu.Unlock()
	if newer {
		m.net.Introduce(notice.Metadata.Contact)
	}
	m.wake()
}

// followAddresses publishes new metadata if the node's addresses have changed.
func (m *Membership) followAddresses() {
	m.mu.Lock()
	next := m.self
	next.Revision, next.Contact = next.Revision+1, m.net.Contact()
	next.trim()
	changed := !slices.Equal(next.Contact.Addrs, m.self.Contact.Addrs)
	if changed {
		m.self = next
	}
	m.mu.Unlock()
	if changed {
		_ = m.list.Load().UpdateNode(time.Nanosecond) // it fails only by not waiting for the gossip
		m.broadcastStatus()
	}
}
