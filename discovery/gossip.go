package discovery

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/peer"
)

func (m *Membership) startGossip() error {
	m.transport = newTransport(m.life, m.net, m.welcome)

	cfg := memberlist.DefaultLANConfig()
	cfg.Name = m.net.ID().String()
	cfg.RequireNodeNames = true
	cfg.Transport = m.transport
	cfg.Delegate, cfg.Events = delegate{m}, delegate{m}
	cfg.Logger = slog.NewLogLogger(m.log.Handler(), slog.LevelDebug)

	// Datagrams travel on links, which have no MTU, encrypt, and lose little.
	cfg.UDPBufferSize = 16 << 10
	cfg.EnableCompression = false
	cfg.DisableTcpPings = true
	// A lost route ends an exchange of lists, so this is only for a swamped seed.
	cfg.TCPTimeout = time.Minute
	// A crash shows first as a lost route, so probes can be rare, and patient with a
	// busy node. A member that gossip misses shows as a route without a listing, and
	// is repaired, so rumours need few repeats.
	cfg.ProbeInterval = 4 * time.Second
	cfg.ProbeTimeout = 2 * time.Second
	cfg.GossipInterval = 500 * time.Millisecond
	cfg.RetransmitMult = 2
	cfg.SuspicionMult = 3
	cfg.SuspicionMaxTimeoutMult = 2
	cfg.AwarenessMaxMultiplier = 3

	list, err := memberlist.Create(cfg)
	if err != nil {
		return fmt.Errorf("start the gossip: %w", err)
	}
	m.list = list
	return nil
}

// welcome makes sure that a node whose list has been merged is reported present.
func (m *Membership) welcome(caller peer.ID) {
	m.mu.Lock()
	_, present := m.members[caller]
	m.mu.Unlock()
	if !present {
		m.review()
	}
}

func (m *Membership) gossipCard() {
	_ = m.list.UpdateNode(time.Nanosecond) // its only error is that gossip takes longer
}

// exchangeLists merges this node's list of members with another's, at both ends.
func (m *Membership) exchangeLists(with peer.ID) error {
	_, err := m.list.Join([]string{with.String() + "/" + dummyAddr.String()})
	return err
}

// delegate takes memberlist's calls, which come with its lock held.
type delegate struct{ m *Membership }

func (d delegate) NodeMeta(int) []byte {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	return d.m.self.encode()
}

func (d delegate) NotifyJoin(n *memberlist.Node) {
	id, err := peer.Parse(n.Name)
	if err != nil || id == d.m.net.ID() {
		return
	}
	c, err := decodeCard(id, n.Meta)
	if err != nil {
		d.m.log.Warn("ignoring a member's card", "id", id.Short(), "why", err)
		return
	}
	d.m.mu.Lock()
	d.m.roster.list(c)
	d.m.mu.Unlock()
	d.m.net.Introduce(c.contact)
	d.m.wake()
}

func (d delegate) NotifyUpdate(n *memberlist.Node) { d.NotifyJoin(n) }

func (d delegate) NotifyLeave(n *memberlist.Node) {
	if id, err := peer.Parse(n.Name); err == nil && id != d.m.net.ID() {
		d.m.mu.Lock()
		d.m.roster.record(id).listed = false
		d.m.mu.Unlock()
		d.m.wake()
	}
}

// Gossip carries nothing but cards.

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
