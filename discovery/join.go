package discovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// RouteWait bounds a joiner's wait for routes to the seed's members. It runs
	// out only if one of them has crashed, and the seed has yet to notice.
	RouteWait = 2 * time.Second
	// seedPause is the pause between two tries at a seed that is not up yet.
	seedPause = 250 * time.Millisecond
	// maxStalls is how often a join is tried again after a seed has accepted the connection
	// and then sent nothing.
	maxStalls = 3
	// swampedPause spreads the next handshakes of a crowd that a seed had no time for.
	swampedPause = 10 * time.Second
)

// Join joins the cluster of the first of seeds that answers. A seed is the
// host:port of any member, and the port defaults to 7470. A name stands for all its
// addresses. On return this node knows the seed's members, and the seed knows this
// node. In a cluster of more than 16, it may take a moment longer to know them all.
// On a node that has members already, Join merges the two clusters.
//
// A node that is one of the seeds itself tries the others once, and founds the cluster
// if none answers. [Guest] and [Child] nodes never found one. After Join, the node
// merges with any node that appears at a seed's address. So nodes that share a seed
// and the token end up in one cluster, in whatever order they start.
func (m *Membership) Join(ctx context.Context, seeds []string) error {
	if len(seeds) == 0 {
		return errors.New("no seed to join through")
	}
	s := &seedTracker{m: m, seeds: slices.Clone(seeds), nodeAt: map[string]peer.ID{}}
	// All seeds are tried at once, so that a dead one costs no time.
	failures := cond.FirstToWork(ctx, seeds, len(seeds), s.joinWithRetries)
	if len(failures) > 0 && (!s.isSeed.Load() || slices.ContainsFunc(failures, answered)) {
		failure := failures[0]
		for _, err := range failures[1:] {
			failure = fmt.Errorf("%w; %w", failure, err)
		}
		return failure
	}
	m.spawn(s.watch)
	return m.awaitRoutes(ctx)
}

// answered reports whether a seed is running and has refused the join, as for another
// token. Founding a cluster then would leave two that never merge.
func answered(err error) bool {
	return !link.Unanswered(err) && !errors.Is(err, link.ErrSelf) && !errors.Is(err, errStalled)
}

// JoinMember is [Membership.Join] through one particular node. It tries once, and
// never joins any other node at addr.
func (m *Membership) JoinMember(ctx context.Context, id peer.ID, addr string) error {
	if _, err := m.net.Connect(ctx, id, addr); err != nil {
		return err
	}
	if err := m.syncWithSeed(ctx, id, addr); err != nil {
		return err
	}
	return m.awaitRoutes(ctx)
}

// awaitRoutes waits until the members that the seed has named are present.
func (m *Membership) awaitRoutes(ctx context.Context) error {
	m.Refresh()
	err := m.await(ctx, RouteWait, func() bool {
		return len(slices.DeleteFunc(m.detector.awaited(time.Now()), m.net.HasEnded)) == 0
	})
	m.Refresh() // waits for one that is still notifying subscribers
	return err
}

var errStalled = errors.New("did not send its members")

// joinWithRetries waits for a seed that is not up yet, or is so busy that its link
// has timed out.
func (s *seedTracker) joinWithRetries(ctx context.Context, seed string) error {
	m := s.m
	deadline := time.Now().Add(m.seedWait)
	for first, stalls := true, 0; ; first = false {
		err := s.joinAny(ctx, seed, addressesOf(ctx, seed))
		swamped := link.Swamped(err) && m.seedWait > 0 && !s.isSeed.Load() ||
			errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil // in the greeting
		if (swamped || errors.Is(err, errStalled)) && stalls < maxStalls {
			if swamped {
				_ = cond.Sleep(ctx, rand.N(swampedPause)) // the next try reports the end of ctx
			}
			stalls, deadline = stalls+1, time.Now().Add(m.seedWait)
			continue
		}
		if !link.Unanswered(err) || s.isSeed.Load() || !time.Now().Before(deadline) {
			return err
		}
		if first {
			m.log.Info("waiting for the seed", "seed", seed, "for", m.seedWait)
		}
		select {
		case <-time.After(seedPause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-m.life.Done():
			return routing.ErrClosed
		}
	}
}

// syncWithSeed exchanges lists with a seed that this node has just linked to. In a
// large cluster it also waits until this node is part of the backbone.
func (m *Membership) syncWithSeed(ctx context.Context, id peer.ID, seed string) error {
	// memberlist takes no context. Its exchange ends by itself or with Close.
	done := make(chan error, 1)
	if !m.spawn(func() { done <- m.enter(ctx, id) }) {
		return routing.ErrClosed
	}
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("join through %s: %w", seed, ctx.Err())
	case err != nil:
		m.log.Debug("no members from the seed", "peer", id.Short(), "why", err)
		return fmt.Errorf("the node at %s %w, and may be leaving: try again, or join through another", seed, errStalled)
	}
	return nil
}

// hello tells a seed of a joiner, and returns how to reach up to [routing.SmallCluster]
// other members, chosen at random.
var hello = rpc.Method[statusNotice, []link.Contact]{Name: "hello", Resend: time.Second}

func (m *Membership) serveHello(_ context.Context, from peer.ID, notice statusNotice) (sample []link.Contact, _ error) {
	m.receiveStatus(from, notice)
	m.mu.Lock()
	defer m.mu.Unlock()
	// Those that have just said hello count before a review has seen their routes. The rest of a
	// crowd would otherwise take the cluster for small, and all ask the seed for its list.
	now := time.Now()
	ids := m.detector.where(func(rec *record) bool {
		return rec.meta.Revision > 0 && (rec.routed || rec.isExpected(now) && !rec.present)
	})
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, id := range ids[:min(len(ids), routing.SmallCluster)] {
		sample = append(sample, m.detector.contact(id))
	}
	return sample, nil
}

// enter gets this node a place in the backbone, and the member list. In a large
// cluster the place comes first: hundreds may be joining through the seed at once, and
// would wait for each other's lists.
func (m *Membership) enter(ctx context.Context, seed peer.ID) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	defer context.AfterFunc(m.life, cancel)()
	sample, err := hello.Call(ctx, m.net.RPC(), seed, m.status())
	if err != nil {
		return err
	}
	for _, c := range sample {
		m.net.Introduce(c)
	}
	if len(sample) < routing.SmallCluster {
		return m.list.Load().exchange(seed)
	}
	if err := m.net.AwaitBackbone(ctx, seed); err != nil {
		return err
	}
	for _, c := range sample {
		// Only a neighbour is sure to have a route back already.
		if route, _ := m.net.Route(c.ID); route.Hops == 1 && m.list.Load().exchange(c.ID) == nil {
			return nil
		}
	}
	return m.list.Load().exchange(seed)
}

// spawn runs f in a goroutine that Close waits for, unless Close has begun.
func (m *Membership) spawn(f func()) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		return false
	}
	m.running.Go(f)
	return true
}

// Seeker is what a rendezvous needs of a running node to find the node's cluster.
type Seeker struct {
	Token string
	Links []string
	// Wait is how long to go on trying a rendezvous that does not answer.
	Wait   time.Duration
	Logger *slog.Logger

	// Contact returns how to reach the node now.
	Contact func() link.Contact
	// Members returns the present members, the node included.
	Members func() []peer.ID
	// Join merges the node's cluster with that of the node id at addr.
	Join func(ctx context.Context, id peer.ID, addr string) error
}
