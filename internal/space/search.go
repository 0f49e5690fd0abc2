package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// A space is found by its name, with no directory that could be lost: a node asks
// every member, and founds the space if none is in it.
//
// So that two nodes never found the same space, searches for one name take turns, by the
// mutual exclusion of Ricart and Agrawala: a searcher delays its answer to later
// ones until it is in the space. Nodes that have only just joined the cluster may
// not know each other, so an answer also names those who asked before.

const (
	// maxName is the longest name of a space, in bytes.
	maxName = 255
	// maxRecentQueries is how many queries a node remembers, to introduce searchers to each other.
	maxRecentQueries = 64
	// maxIntroductions is how many other searchers one answer names.
	maxIntroductions = 16
)

// findSpace has no limit, since a refusal would be taken for "not in the space".
var findSpace = rpc.Method[query, answer]{Name: "find space", Limit: math.MaxInt}

type query struct {
	Space string
	Stamp uint64 // the searcher's clock when it began
}

type answer struct {
	Clock     uint64
	Port      uint64 // of a process in the space, or 0
	Searchers []peer.ID
}

// searchState is the Manager's part in its own searches and those of others.
type searchState struct {
	clock     uint64 // a Lamport clock
	searches  map[string]*search
	referrals map[string]referral
	queries   []recentQuery // oldest first
}

type recentQuery struct {
	space string
	node  peer.ID
}

type search struct {
	query
	asked   map[peer.ID]bool
	awaited int // answers
	contact ownership.Endpoint
	// entering is set once all have answered. From then on every other searcher waits.
	entering bool
}

func checkName(name string) error {
	if name == "" || len(name) > maxName {
		return fmt.Errorf("open a space: its name must have 1 to %d bytes, not %d", maxName, len(name))
	}
	return nil
}

// Open returns a new handle on this node's process of the named space, and
// starts one if there is none.
func (m *Manager) Open(name string) (*Space, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	for {
		p, err := m.enter(name, false, nil)
		if err != nil {
			return nil, fmt.Errorf("open space %q: %w", name, err)
		}
		if handle := p.newHandle(); handle != nil {
			return handle, nil
		}
	}
}

// enter returns a process of this node that is in the named space.
func (m *Manager) enter(name string, mailHolder bool, held *delivery.HeldMail) (*process, error) {
	for {
		p, contact, err := m.find(name, mailHolder, held)
		if p != nil || err != nil {
			return p, err
		}
		// Have membership report the flows that have already ended. The new process would take a late
		// report for a loss of its own frames, and have the other node's healthy process evicted.
		m.members.Refresh()
		p, err = m.newProcess(name, mailHolder, held)
		done := err != nil || p.enter(contact)
		m.mu.Lock()
		delete(m.searches, name)
		m.changed.Raise()
		if m.mu.Unlock(); done {
			return p, err
		}
	}
}

// find returns a suitable process if the node has one. Otherwise it runs a search, which
// the caller must delete. The contact has no port if nobody is in the space.
func (m *Manager) find(name string, mailHolder bool, held *delivery.HeldMail) (*process, ownership.Endpoint, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed.Await(&m.mu, func() bool { return m.searches[name] == nil })
	for _, p := range m.ports {
		if p.name == name && held == nil && (mailHolder || !p.mailHolder) && !p.closing.Load() {
			return p, ownership.Endpoint{}, nil
		}
	}
	if err := m.refusal(held); err != nil {
		return nil, ownership.Endpoint{}, err
	}
	m.clock++
	s := &search{query: query{name, m.clock}, asked: map[peer.ID]bool{m.net.ID(): true}}
	s.contact = ownership.Endpoint{Node: m.net.ID(), Port: m.contactPort(name)}
	m.searches[name] = s
	answered := func() bool { return s.awaited == 0 || m.stopped(held) }
	m.askMembers(s)
	m.ask(s, m.recentSearchers(name)...)
	m.followReferral(s, held)
	m.changed.Await(&m.mu, answered)
	if s.contact.Port == 0 {
		// A node whose flow has only been reset is back after the next refresh, and may be in the space.
		m.mu.Unlock()
		m.members.Refresh()
		m.mu.Lock()
		m.askMembers(s)
		m.changed.Await(&m.mu, answered)
	}
	s.entering = true
	return nil, s.contact, nil
}

func (m *Manager) askMembers(s *search) {
	for _, member := range m.members.Members() {
		m.ask(s, member.ID)
	}
}

// ask sends the query to those of nodes that have not had it.
func (m *Manager) ask(s *search, nodes ...peer.ID) {
	for _, node := range nodes {
		if s.asked[node] || s.entering || m.net.HasGone(node) {
			continue
		}
		s.asked[node] = true
		s.awaited++
		m.spawn(func() {
			ctx, cancel := m.members.UntilAway(m.life, node) // if it is in the space, the two copies merge when it is back
			defer cancel()
			a, err := findSpace.Call(ctx, m.net.RPC(), node, s.query)
			m.mu.Lock()
			defer m.mu.Unlock()
			if errors.Is(err, rpc.ErrGone) { // it is in no space, unless it comes back
				delete(s.asked, node)
			}
			if m.clock = max(m.clock, a.Clock); a.Port != 0 {
				s.contact = ownership.Endpoint{Node: node, Port: a.Port}
			}
			m.ask(s, a.Searchers[:min(len(a.Searchers), maxIntroductions)]...)
			if s.awaited--; s.awaited == 0 {
				m.changed.Raise()
			}
		})
	}
}

func (m *Manager) answerQuery(ctx context.Context, from peer.ID, q query) (answer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clock = max(m.clock, q.Stamp)
	itsTurn := func() bool {
		s := m.searches[q.Space]
		return s == nil || !s.entering && (q.Stamp < s.Stamp || q.Stamp == s.Stamp && from.Compare(m.net.ID()) < 0)
	}
	if err := cmp.Or(checkName(q.Space), m.changed.Until(ctx, &m.mu, itsTurn)); err != nil {
		return answer{}, err
	}
	if s := m.searches[q.Space]; s != nil { // it goes first, so any answer that it has given is out of date
		delete(s.asked, from)
		m.ask(s, from)
	}
	a := answer{m.clock, m.contactPort(q.Space), m.recentSearchers(q.Space)}
	m.queries = slices.DeleteFunc(m.queries, func(old recentQuery) bool { return old == recentQuery{q.Space, from} })
	m.queries = append(m.queries[max(0, len(m.queries)+1-maxRecentQueries):], recentQuery{q.Space, from})
	return a, nil
}

// contactPort returns the port of the node's newest process in the space, or 0.
func (m *Manager) contactPort(name string) (port uint64) {
	for _, p := range m.ports {
		if p.name == name {
			port = max(port, p.port)
		}
	}
	return port
}

// recentSearchers returns the nodes that have lately searched for name, and are not gone.
func (m *Manager) recentSearchers(name string) (nodes []peer.ID) {
	for _, q := range slices.Backward(m.queries) {
		if q.space == name && !m.net.HasGone(q.node) && len(nodes) < maxIntroductions {
			nodes = append(nodes, q.node)
		}
	}
	return nodes
}
