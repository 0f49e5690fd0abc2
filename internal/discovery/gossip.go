package discovery

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	// gossipVersion is the version of memberlist's protocol that all members speak.
	gossipVersion = memberlist.ProtocolVersion2Compatible

	probeInterval = 4 * time.Second
	// maxAwareness bounds how many intervals a node that feels slow gives a probe.
	maxAwareness = 3
)

func (m *Membership) startGossip() error {
	m.transport = newTransport(m.life, m.net, m.welcome)

	cfg := memberlist.DefaultLANConfig()
	cfg.Name = m.net.ID().String()
	cfg.RequireNodeNames = true
	cfg.Transport = m.transport
	cfg.Delegate, cfg.Events, cfg.Alive = delegate{m}, delegate{m}, delegate{m}
	cfg.ProtocolVersion = gossipVersion
	cfg.Logger = log.New(gossipLog{m}, "", 0)

	// Datagrams travel on links, which have no MTU, encrypt, and lose little.
	cfg.UDPBufferSize = 16 << 10
	cfg.EnableCompression = false
	cfg.DisableTcpPings = true
	// A lost route ends an exchange of lists, so this is only for a swamped seed.
	cfg.TCPTimeout = time.Minute
	// A crash shows first as a lost route, and a joiner as a new one. Gossip has only
	// to keep the list that joiners get, so it can be slow, and cheap.
	cfg.ProbeInterval = probeInterval
	cfg.ProbeTimeout = 2 * time.Second
	cfg.GossipInterval = time.Second
	cfg.GossipNodes = 1
	cfg.RetransmitMult = 2
	cfg.SuspicionMult = 3
	cfg.SuspicionMaxTimeoutMult = 2
	cfg.AwarenessMaxMultiplier = maxAwareness

	list, err := memberlist.Create(cfg)
	if err != nil {
		return fmt.Errorf("start the gossip: %w", err)
	}
	m.list = list
	m.running.Go(m.transport.feed)
	return nil
}

// gossipLog passes memberlist's lines on until Close. Its timers of suspicion cannot
// be stopped, and would write to a logger that its owner is done with.
type gossipLog struct{ m *Membership }

func (l gossipLog) Write(line []byte) (int, error) {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if l.m.life.Err() == nil {
		l.m.log.Debug(string(bytes.TrimSpace(line)))
	}
	return len(line), nil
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

// learn takes another node's card, from gossip or from elsewhere.
func (m *Membership) learn(id peer.ID, encoded []byte, gossiped bool) {
	c, err := decodeCard(id, encoded)
	if err != nil {
		m.badCards.Do(func() { m.log.Warn("ignoring a member's card", "id", id.Short(), "why", err) })
		return
	}
	m.mu.Lock()
	newer := m.roster.learn(c, gossiped)
	m.mu.Unlock()
	if newer {
		m.net.SetCard(id, encoded)
		m.net.Introduce(c.contact)
	}
}

// reissue tells all of a change to this node's card. It does not block.
func (m *Membership) reissue() {
	m.reissuing.Lock()
	defer m.reissuing.Unlock()
	m.mu.Lock()
	m.self.edition++
	encoded := m.self.encode()
	m.mu.Unlock()
	m.net.SetCard(m.net.ID(), encoded)
	// The notice is prompt and certain. Gossip is for those who join later.
	for _, member := range m.Members() {
		if member.ID != m.net.ID() {
			m.sendNotice(member.ID)
		}
	}
	_ = m.list.UpdateNode(time.Nanosecond) // its only error is that gossip takes longer
}

// sendNotice sends this node's card in the flow to another.
func (m *Membership) sendNotice(to peer.ID) {
	m.net.Send(to, overlay.ChannelMembership, nil, delegate{m}.NodeMeta(0))
}

// exchangeLists merges this node's list of members with another's, at both ends.
func (m *Membership) exchangeLists(with peer.ID) error {
	_, err := m.list.Join([]string{with.String() + "/" + dummyAddr.String()})
	return err
}

// repairPause, times the number of members, is the rest before a repair. A repair
// carries the whole list, so this keeps its cost a second level.
const repairPause = 100 * time.Millisecond

// repair exchanges lists with the nodes that gossip has missed. memberlist never
// merges two sides of a partition by itself.
func (m *Membership) repair() {
	size := func() int {
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.members)
	}
	for {
		select {
		case <-m.unrepaired:
		case <-m.life.Done():
			return
		}
		// It waits until the cluster has stopped growing, and then for its turn.
		for before := 0; size() > before; {
			before = size()
			if rest := repairPause * time.Duration(before); !m.pause(rest/2 + rand.N(rest)) {
				return
			}
		}
		m.mu.Lock()
		unlisted := m.roster.unlisted()
		m.mu.Unlock()
		if len(unlisted) == 0 {
			continue
		}
		id := unlisted[rand.N(len(unlisted))]
		if err := m.exchangeLists(id); err != nil {
			m.log.Debug("no exchange of member lists", "peer", id.Short(), "why", err)
		}
		offer(m.unrepaired, struct{}{})
	}
}

// delegate takes memberlist's calls, of which the events come with its lock held.
type delegate struct{ m *Membership }

func (d delegate) NodeMeta(int) []byte {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	return d.m.self.encode()
}

// NotifyAlive keeps malformed entries off the list. With a single one of another
// version on it, memberlist would refuse every joiner.
func (delegate) NotifyAlive(n *memberlist.Node) error {
	if n.PCur != gossipVersion || n.PMin > n.PCur || n.PMax < n.PCur || n.DMin != 0 || n.DCur != 0 {
		return errors.New("it speaks another version of the gossip")
	}
	_, err := peer.Parse(n.Name)
	return err
}

func (d delegate) NotifyJoin(n *memberlist.Node) {
	id, err := peer.Parse(n.Name)
	if err != nil || id == d.m.net.ID() {
		return
	}
	d.m.learn(id, bytes.Clone(n.Meta), true)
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

// LocalState goes with the list that a joiner gets, so that it does not wait for
// routes to nodes that have crashed.
func (d delegate) LocalState(join bool) (losses []byte) {
	if !join {
		return nil
	}
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	for _, id := range d.m.roster.losses() {
		losses = append(losses, id[:]...)
	}
	return losses
}

func (d delegate) MergeRemoteState(losses []byte, _ bool) {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	for size := len(peer.ID{}); len(losses) >= size; losses = losses[size:] {
		d.m.roster.hearOfLoss(peer.ID(losses))
	}
}

// Broadcasts carry nothing but cards.

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
