// Package discovery tells a node who else is in its cluster, and declares failures.
//
// A node joins through the address of any member (join.go, seeds.go), or finds one by
// name (package dht). memberlist keeps the member list and each member's metadata
// (list.go, sync.go), over the overlay (transport.go). The overlay's routes say who can
// be reached, and the failure detector (detector.go) puts the two together.
//
// The package is part of phx's runtime, and may change.
package discovery

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// ReviewInterval is how often the members are looked at while any is in doubt.
	ReviewInterval = 250 * time.Millisecond
	// reviewPause, times the number of members, is the rest after a review:
	// changes come in bursts, and waking for each would cost more than they do.
	reviewPause    = 4 * time.Millisecond
	maxReviewPause = 500 * time.Millisecond
)

// ReviewPause returns the least time between two reviews in a cluster of that size.
func ReviewPause(members int) time.Duration {
	return min(reviewPause*time.Duration(members), maxReviewPause)
}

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
	net         *routing.Overlay
	log         *slog.Logger
	list        atomic.Pointer[list] // only watch replaces it
	exchanges   *semaphore.Weighted
	seedWait    time.Duration
	badMetadata rate.Sometimes // rations the log

	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
	stale    chan struct{} // wakes watch
	unsynced chan struct{} // wakes sync

	// The order of locks is reviewing, telling, mu. memberlist holds its own while
	// it calls for mu, so it is never called under mu.
	reviewing sync.Mutex // held from a survey until its changes are told
	telling   sync.Mutex // held while a subscriber is called

	mu          sync.Mutex
	self        Metadata
	leaving     bool
	listed      cond.Var // raised when the list gains an entry
	detector    *Detector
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
func New(o *routing.Overlay, cfg Config) (*Membership, error) {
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
		stale: make(chan struct{}, 1), unsynced: make(chan struct{}, 1), exchanges: semaphore.NewWeighted(maxExchanges),
		self: Metadata{
			Revision: 1, Contact: o.Contact(), Name: cfg.Name, Workers: uint32(min(cfg.Workers, math.MaxInt32)),
			Role: cfg.Role, Platform: cfg.Platform, Labels: cfg.Labels, Scope: cfg.Scope,
		},
		detector:    NewDetector(),
		reviewed:    make(chan struct{}),
		badMetadata: rate.Sometimes{Interval: time.Minute},
	}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	m.self.trim()
	m.members = map[peer.ID]Member{o.ID(): m.self.member(Alive)}
	m.life, m.end = context.WithCancel(context.Background())
	first, err := m.newList(0)
	if err != nil {
		m.end()
		return nil, err
	}
	m.list.Store(first)
	gossip.Handle(o.RPC(), m.receiveGossip)
	exchange.Handle(o.RPC(), m.serveExchange)
	awaitEntry.Handle(o.RPC(), m.serveAwaitEntry)
	status.Handle(o.RPC(), m.receiveStatus)
	m.running.Go(m.watch)
	m.running.Go(m.sync)
	return m, nil
}

// Self returns this node.
func (m *Membership) Self() Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.selfLocked()
}

func (m *Membership) selfLocked() Member {
	if m.leaving {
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
	err := m.list.Load().Shutdown()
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
		m.compact()
		offer(m.unsynced, struct{}{})
		m.mu.Lock()
		doubts, members := m.detector.InDoubt(), len(m.members)
		m.mu.Unlock()
		if again = nil; doubts {
			again = time.After(ReviewInterval)
		}
		if !m.pause(ReviewPause(members)) {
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

// review brings the members up to date.
func (m *Membership) review() {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	if m.life.Err() != nil {
		return
	}
	survey := m.net.Survey()
	m.mu.Lock()
	changes := m.detector.Review(survey)
	if self := m.selfLocked(); self.State != m.members[self.ID].State {
		changes = append(changes, self)
	}
	m.mu.Unlock()

	for _, member := range changes {
		m.apply(member)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if size := [2]int{len(m.members), m.detector.routed}; size != m.size {
		m.size = size
		m.log.Info("the cluster has changed", "members", size[0], "routes", size[1])
	}
	close(m.reviewed)
	m.reviewed = make(chan struct{})
}

// apply has the overlay act on a member's new state, and tells the subscribers.
func (m *Membership) apply(member Member) {
	other := member.ID != m.net.ID() && member.State != Left && member.State != Failed
	if member.State == Failed {
		m.net.Sever(member.ID)
	} else if other && m.net.Admit(member.ID) {
		m.sendStatus(member.ID) // a message in the new flow shows it that it was given up
	}
	m.mu.Lock()
	_, known := m.members[member.ID]
	m.mu.Unlock()
	if m.tell(member); !other || known {
		return
	}
	m.mu.Lock()
	contact, news := m.detector.contact(member.ID), m.leaving || m.self.Revision > 1
	m.mu.Unlock()
	m.net.Introduce(contact) // the overlay forgets a node that is away for long
	if news {
		m.sendStatus(member.ID) // it has missed the broadcast
	}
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
			return routing.ErrClosed
		}
	}
}
