// Package discovery tells a node who else is in its cluster, and declares failures.
//
// A node joins through the address of any member (join.go, seeds.go), or finds one by
// name (package dht). memberlist keeps the member list and each member's metadata
// (list.go, sync.go), and talks over the overlay (transport.go). The failure detector
// (detector.go) combines that list with the overlay's routes to decide each member's
// state, and waits longer for a job's driver (away.go). Members on one machine also
// witness each other's deaths (witness.go).
// [Membership] (membership.go) runs all that, notifies its subscribers (refresh.go), and
// says goodbye (leave.go).
//
// The package is part of phx's runtime, and may change.
package discovery

import (
	"cmp"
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
	"github.com/phx-grid/phx/routing/lifeline"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// ReviewInterval is how often [Detector.Review] runs while a member is unreachable.
	ReviewInterval = 250 * time.Millisecond
	// reviewPause, times the number of members, is the pause after a review. Changes
	// come in bursts, which are cheaper to handle together.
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
	// Hosted is set if a member's leave waits for this node's process, as it does for any [Child].
	Hosted bool
	Logger *slog.Logger
}

// Membership is one node's view of its cluster. It is safe for concurrent use.
type Membership struct {
	net         *routing.Overlay
	log         *slog.Logger
	list        atomic.Pointer[list] // only watch replaces it
	exchanges   *semaphore.Weighted
	seedWait    time.Duration
	hosted      bool
	badMetadata rate.Sometimes // limits the warnings

	life       context.Context
	end        context.CancelFunc
	running    sync.WaitGroup
	refreshDue chan struct{} // wakes watch
	syncDue    chan struct{} // wakes sync

	// The order of locks is refreshing, notifying, mu, the overlay's. memberlist's callbacks
	// take mu while it holds its own lock, so memberlist must not be called under mu.
	refreshing sync.Mutex // held from a survey until the subscribers have its changes
	notifying  sync.Mutex // held while a subscriber is called

	witnesses  map[peer.ID]lifeline.Witness // belongs to refreshing
	witnessing sync.WaitGroup

	mu          sync.Mutex
	self        Metadata
	leaving     bool
	listed      cond.Var // raised when the list gains an entry
	detector    *Detector
	members     map[peer.ID]Member // as last reported to the subscribers
	size        [2]int             // the members and routes that were last logged
	subscribers []*subscriber
	refreshed   cond.Var // raised after each refresh, and by Close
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
		net: o, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), seedWait: cfg.SeedWait, hosted: cfg.Hosted || cfg.Role == Child,
		refreshDue: make(chan struct{}, 1), syncDue: make(chan struct{}, 1), exchanges: semaphore.NewWeighted(maxExchanges),
		self: Metadata{
			Revision: 1, Contact: o.Contact(), Name: cfg.Name, Workers: uint32(min(cfg.Workers, math.MaxInt32)),
			Lifeline: o.Lifeline(), Traits: cfg.Traits,
		},
		witnesses:   map[peer.ID]lifeline.Witness{},
		detector:    NewDetector(),
		badMetadata: rate.Sometimes{Interval: time.Minute},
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
	hello.Handle(o.RPC(), m.serveHello)
	status.Handle(o.RPC(), m.receiveStatus)
	m.handleProbes()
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
	m.notifying.Lock()
	defer m.notifying.Unlock()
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
	m.refreshed.Raise()
	m.mu.Unlock()
	m.running.Wait()
	err := m.list.Load().Shutdown()
	m.refreshing.Lock() // waits for a refresh that a joiner has caused
	defer m.refreshing.Unlock()
	for _, w := range m.witnesses {
		w.Close()
	}
	m.witnessing.Wait()
	return err
}

// Await waits until done holds for the present members, ctx ends, or limit has passed.
// done must not call the membership.
func (m *Membership) Await(ctx context.Context, limit time.Duration, done func([]Member) bool) {
	_ = m.await(ctx, limit, func() bool { return done(slices.Collect(maps.Values(m.members))) }) // the caller goes on in any case
}

// AwaitNewcomers waits until every node that has a route is a member, ctx ends, or limit has
// passed. A route to a joiner comes before the news of who it is.
func (m *Membership) AwaitNewcomers(ctx context.Context, limit time.Duration) {
	m.Refresh()
	_ = m.await(ctx, limit, func() bool { return len(m.detector.newcomers()) == 0 }) // the caller goes on in any case
}

// await waits until done, which is called with mu held, returns true, at most for limit.
// It looks again after every refresh. Reaching the limit is no error.
func (m *Membership) await(ctx context.Context, limit time.Duration, done func() bool) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	m.mu.Lock()
	defer m.mu.Unlock()
	for !done() {
		if m.life.Err() != nil {
			return routing.ErrClosed
		}
		if m.refreshed.Wait(limited, &m.mu) != nil {
			return ctx.Err()
		}
	}
	return nil
}
