package discovery

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/routing/peer"
)

// list is an instance of memberlist, which keeps who is in the cluster and each
// member's metadata, and spreads both by gossip and by exchanging whole lists.
//
// Its own failure detector is off, because routes tell sooner and more cheaply who
// can be reached. It therefore never drops an entry; [Membership.compact] does.
type list struct {
	*memberlist.Memberlist
	transport  *transport
	generation int // counts the instances before it
}

// gossipVersion is the version of memberlist's protocol that all members speak.
const gossipVersion = memberlist.ProtocolVersion2Compatible

func (m *Membership) newList(generation int) (*list, error) {
	t := &transport{m: m, packets: make(chan *memberlist.Packet, maxPackets), streams: make(chan net.Conn), done: make(chan struct{})}
	cfg := memberlist.DefaultLANConfig()
	cfg.Name = m.net.ID().String()
	cfg.RequireNodeNames = true
	cfg.Transport = t
	d := delegate{m, generation}
	cfg.Delegate, cfg.Events, cfg.Alive = d, d, d
	cfg.ProtocolVersion = gossipVersion
	cfg.Logger = log.New(gossipLog{m}, "", 0)
	cfg.ProbeInterval = 0

	// Datagrams travel on links, which have no MTU, encrypt, and lose little.
	cfg.UDPBufferSize = 16 << 10
	cfg.EnableCompression = false
	// A node that misses an entry fetches it as soon as it has a route, so gossip can be slow.
	cfg.GossipInterval, cfg.GossipNodes, cfg.RetransmitMult = 5*time.Second, 1, 1

	inner, err := memberlist.Create(cfg)
	if err != nil {
		return nil, fmt.Errorf("start the gossip: %w", err)
	}
	return &list{inner, t, generation}, nil
}

// gossipLog passes memberlist's lines on until Close. Its Shutdown does not wait for
// its goroutines, which would write to a logger that its owner is done with.
type gossipLog struct{ m *Membership }

func (l gossipLog) Write(line []byte) (int, error) {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if l.m.life.Err() == nil {
		l.m.log.Debug(string(bytes.TrimSpace(line)))
	}
	return len(line), nil
}

// exchange merges the list with that of another node, at both ends.
func (l *list) exchange(with peer.ID) error {
	_, err := l.Join([]string{with.String() + "/" + dummyAddr.String()})
	return err
}

// minStale is how many entries of nodes that have gone a list may have in any case.
const minStale = 32

// compact replaces the list if most of its entries are of nodes that have gone. The
// new one copies the old, except for the entries that [delegate.NotifyAlive] refuses.
func (m *Membership) compact() {
	m.mu.Lock()
	limit := max(minStale, len(m.members))
	due := len(m.detector.records)-m.detector.routed > limit && m.detector.stale(time.Now()) > limit
	m.mu.Unlock()
	if !due {
		return
	}
	old := m.list.Load()
	fresh, err := m.newList(old.generation + 1)
	if err != nil {
		return // it cannot happen, since the first list had the same configuration
	}
	_ = fresh.exchange(m.net.ID()) // what it misses is fetched from others
	m.list.Store(fresh)
	_ = old.Shutdown() // only a transport can make it fail
	m.mu.Lock()
	defer m.mu.Unlock()
	m.detector.replaceList(fresh.generation)
	m.wake()
}

// delegate implements memberlist's callbacks. memberlist holds its lock during NotifyAlive,
// NotifyJoin and NotifyUpdate.
type delegate struct {
	m          *Membership
	generation int
}

func (d delegate) NodeMeta(int) []byte {
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	return d.m.self.encode()
}

// NotifyAlive refuses the entries of nodes that have gone, and malformed ones. If the
// list had one entry of another version, memberlist would refuse every joiner.
func (d delegate) NotifyAlive(n *memberlist.Node) error {
	if n.PCur != gossipVersion || n.PMin > n.PCur || n.PMax < n.PCur || n.DMin != 0 || n.DCur != 0 {
		return errors.New("it speaks another version of the gossip")
	}
	id, err := peer.Parse(n.Name)
	d.m.mu.Lock()
	defer d.m.mu.Unlock()
	if err == nil && id != d.m.net.ID() && !d.m.detector.wants(id, time.Now()) {
		return errors.New("nobody is known to have a route to it")
	}
	return err
}

func (d delegate) NotifyJoin(n *memberlist.Node) {
	m := d.m
	id, _ := peer.Parse(n.Name) // NotifyAlive has checked it
	if id == m.net.ID() {
		return
	}
	meta, err := decodeMetadata(id, n.Meta)
	if err != nil {
		m.badMetadata.Do(func() { m.log.Warn("ignoring a member's metadata", "id", id.Short(), "why", err) })
	}
	m.mu.Lock()
	newer := m.detector.List(id, meta, d.generation)
	_, present := m.members[id]
	m.listed.Raise()
	m.mu.Unlock()
	if newer && present { // the overlay learns of the others once they have a route
		m.net.Introduce(meta.Contact)
	}
	m.wake()
}

func (d delegate) NotifyUpdate(n *memberlist.Node) { d.NotifyJoin(n) }

// memberlist declares nobody dead, and carries nothing but metadata.

func (delegate) NotifyLeave(*memberlist.Node)    {}
func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
