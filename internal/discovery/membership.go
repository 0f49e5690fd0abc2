// Package discovery tells a node who else is in its cluster.
//
// A node joins through the address of any member. From then on memberlist's
// gossip runs over the overlay, so it works wherever there are routes.
package discovery

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	// reviewInterval is how often the members are looked at while any is in doubt.
	reviewInterval = 250 * time.Millisecond
	// reviewPause, times the number of members, is the rest after a review:
	// changes come in bursts, and waking for each would cost more than they do.
	reviewPause    = 4 * time.Millisecond
	maxReviewPause = 500 * time.Millisecond
)

// Config describes the node to the other members.
type Config struct {
	Name    string
	Workers int
	Traits
	// SeedWait is how long Join goes on trying seeds that do not answer.
	SeedWait time.Duration
	Logger   *slog.Logger
}

// Membership is one node's view of its cluster. It is safe for concurrent use.
type Membership struct {
	net       *overlay.Overlay
	log       *slog.Logger
	list      *memberlist.Memberlist
	transport *transport
	seedWait  time.Duration
	badCards  rate.Sometimes // rations the log

	life       context.Context
	end        context.CancelFunc
	running    sync.WaitGroup
	stale      chan struct{} // wakes watch
	unrepaired chan struct{} // wakes repair

	// The order of locks is reviewing, telling, mu. memberlist holds its own while
	// it calls for mu, so it is never called under mu.
	reviewing sync.Mutex // held from a survey until its changes are told
	telling   sync.Mutex // held while a subscriber is called
	// Of two calls of memberlist's UpdateNode at once, the older card could win.
	reissuing sync.Mutex

	mu          sync.Mutex
	self        card
	roster      roster
	members     map[peer.ID]Member // as subscribers have been told
	size        [2]int             // the members and routes that were last logged
	subscribers []*subscriber
	reviewed    chan struct{} // closed and replaced after each review
}

type subscriber struct {
	f        func(Member)
	canceled atomic.Bool
}

// New returns a cluster of one. Call it before the overlay is started.
func New(o *overlay.Overlay, cfg Config) (*Membership, error) {
	if len(cfg.Name) > maxNameBytes {
		return nil, fmt.Errorf("the node's name has %d bytes: the limit is %d", len(cfg.Name), maxNameBytes)
	}
	if cfg.Workers < 0 {
		return nil, fmt.Errorf("a node cannot have %d workers", cfg.Workers)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	m := &Membership{
		net: o, log: cfg.Logger, seedWait: cfg.SeedWait,
		stale: make(chan struct{}, 1), unrepaired: make(chan struct{}, 1),
		self:     card{edition: 1, contact: o.Contact(), name: cfg.Name, workers: cfg.Workers, traits: cfg.Traits},
		roster:   roster{records: map[peer.ID]*record{}, due: map[peer.ID]*record{}},
		reviewed: make(chan struct{}),
		badCards: rate.Sometimes{Interval: time.Minute},
	}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	m.self.trim()
	m.members = map[peer.ID]Member{o.ID(): m.self.member(Alive)}
	m.life, m.end = context.WithCancel(context.Background())
	if err := m.startGossip(); err != nil {
		m.end()
		return nil, err
	}
	o.SetCard(o.ID(), m.self.encode())
	o.Handle(overlay.ChannelMembership, func(from peer.ID, _, card []byte) {
		m.learn(from, card, false)
		m.wake()
	})
	m.running.Go(m.watch)
	m.running.Go(m.repair)
	return m, nil
}

// Self returns this node.
func (m *Membership) Self() Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.selfLocked()
}

func (m *Membership) selfLocked() Member {
	if m.self.leaving {
		return m.self.member(Leaving)
	}
	return m.self.member(Alive)
}

// Members returns the present members, this node included, in the order of their IDs.
func (m *Membership) Members() []Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	members := slices.SortedFunc(maps.Values(m.members), byID)
	self := m.selfLocked()
	i, _ := slices.BinarySearchFunc(members, self, byID)
	members[i] = self
	return members
}

// Subscribe calls f with each present member before it returns, and then with
// each change, in order and one call at a time. f must not block or subscribe. A
// call may still be under way when cancel returns.
//
// Whenever messages to or from a node may have been lost, the node is reported as
// Left or Failed, even if it was never reported as present. That comes after its
// last message has been handled.
func (m *Membership) Subscribe(f func(Member)) (cancel func()) {
	s := &subscriber{f: f}
	m.telling.Lock()
	defer m.telling.Unlock()
	m.mu.Lock()
	m.subscribers = append(slices.Clip(m.subscribers), s)
	present := slices.SortedFunc(maps.Values(m.members), byID)
	m.mu.Unlock()
	for _, member := range present {
		f(member)
	}
	return func() {
		s.canceled.Store(true)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.subscribers = slices.DeleteFunc(slices.Clone(m.subscribers), func(other *subscriber) bool { return other == s })
	}
}

// Close stops the gossip without a goodbye. It leaves the overlay open.
func (m *Membership) Close() error {
	m.mu.Lock()
	m.end()
	m.mu.Unlock()
	m.running.Wait()
	err := m.list.Shutdown()
	m.reviewing.Lock() // a review that a joiner set off may still be telling
	defer m.reviewing.Unlock()
	return err
}

func (m *Membership) wake() { offer(m.stale, struct{}{}) }

func (m *Membership) watch() {
	var again <-chan time.Time
	for {
		select {
		case <-again:
		case <-m.stale:
		case <-m.net.Changes():
		case <-m.life.Done():
			return
		}
		m.followAddresses()
		m.review()
		offer(m.unrepaired, struct{}{})
		m.mu.Lock()
		doubts, members := len(m.roster.due) > 0, len(m.members)
		m.mu.Unlock()
		if again = nil; doubts {
			again = time.After(reviewInterval)
		}
		if !m.pause(min(reviewPause*time.Duration(members), maxReviewPause)) {
			return
		}
	}
}

// pause reports false if the membership was closed meanwhile.
func (m *Membership) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-m.life.Done():
		return false
	}
}

// followAddresses gossips a new card if the node's addresses have changed.
func (m *Membership) followAddresses() {
	m.mu.Lock()
	old := m.self.contact.Addrs
	m.self.contact = m.net.Contact()
	m.self.trim()
	changed := !slices.Equal(old, m.self.contact.Addrs)
	m.mu.Unlock()
	if changed {
		m.reissue()
	}
}

// review brings the members up to date.
func (m *Membership) review() {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	if m.life.Err() != nil {
		return
	}
	survey := m.net.Survey()
	for _, st := range survey.Changed {
		m.mu.Lock()
		stranger := m.roster.lacksCard(st.Peer)
		m.mu.Unlock()
		if stranger && st.Card != nil {
			m.learn(st.Peer, st.Card, false)
		}
	}
	m.mu.Lock()
	changes := m.roster.review(survey)
	if self := m.selfLocked(); self.State != m.members[self.ID].State {
		changes = append(changes, self)
	}
	m.mu.Unlock()

	for _, member := range changes {
		switch {
		case member.State == Failed:
			m.net.Sever(member.ID)
		case member.State != Left && m.net.Admit(member.ID):
			m.sendNotice(member.ID) // shows it that it was given up
		}
		m.tell(member)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if size := [2]int{len(m.members), m.roster.routed}; size != m.size {
		m.size = size
		m.log.Info("the cluster has changed", "members", size[0], "routes", size[1])
	}
	close(m.reviewed)
	m.reviewed = make(chan struct{})
}

func (m *Membership) tell(member Member) {
	m.log.Debug("member", "name", member.Name, "id", member.ID.Short(), "state", member.State)
	m.telling.Lock()
	defer m.telling.Unlock()
	m.mu.Lock()
	if member.State == Left || member.State == Failed {
		delete(m.members, member.ID)
	} else {
		m.members[member.ID] = member
	}
	subscribers := m.subscribers
	m.mu.Unlock()
	for _, s := range subscribers {
		if !s.canceled.Load() {
			s.f(member)
		}
	}
}

// await waits until done returns true, at most for limit. It looks again after
// every review. Reaching the limit is no error.
func (m *Membership) await(ctx context.Context, limit time.Duration, done func() bool) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		m.mu.Lock()
		reviewed := m.reviewed
		m.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-reviewed:
		case <-timer.C:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-m.life.Done():
			return overlay.ErrClosed
		}
	}
}
