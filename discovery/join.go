package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	// routeWait bounds a joiner's wait for routes to the seed's members. It runs
	// out only if one of them has just crashed.
	routeWait = 2 * time.Second
	// seedPause is the rest between two tries at a seed that is not up yet.
	seedPause = 250 * time.Millisecond
	// maxStalls is how often a seed may answer and then fall silent.
	maxStalls = 3
	// A seed that has failed is tried again for seedMemory, at pauses that double
	// up to lastSeedPause.
	seedMemory    = time.Hour
	lastSeedPause = 30 * time.Second
)

// Join joins the cluster of the first of seeds that answers. A seed is the
// host:port of any member, and the port defaults to 7470. On return this node
// knows the seed's members, and the seed knows this node; in a cluster of more
// than 16, both may take a moment longer. On a node that has members already, it
// merges the two clusters.
func (m *Membership) Join(ctx context.Context, seeds []string) error {
	if len(seeds) == 0 {
		return errors.New("no seed to join through")
	}
	// All seeds are tried at once, so that a dead one costs no time.
	racing, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error)
	for _, seed := range seeds {
		go func() { results <- m.joinPatiently(racing, seed) }()
	}
	var failure error
	joined := false
	for range seeds {
		switch err := <-results; {
		case err == nil:
			joined = true
			cancel()
		case failure == nil:
			failure = err
		default:
			failure = fmt.Errorf("%w; %w", failure, err)
		}
	}
	if !joined {
		return failure
	}
	return m.awaitRoutes(ctx)
}

// JoinMember is [Membership.Join] through one particular node. It tries once, and
// neither now nor later joins another node that has come to have addr.
func (m *Membership) JoinMember(ctx context.Context, id peer.ID, addr string) error {
	if _, err := m.net.ConnectTo(ctx, id, addr); err != nil {
		return err
	}
	if err := m.meet(ctx, id, addr); err != nil {
		return err
	}
	return m.awaitRoutes(ctx)
}

func (m *Membership) awaitRoutes(ctx context.Context) error {
	m.review()
	err := m.await(ctx, routeWait, func() bool {
		m.mu.Lock()
		awaited := m.roster.awaited()
		m.mu.Unlock()
		return len(slices.DeleteFunc(awaited, m.net.HasLeft)) == 0
	})
	m.review() // waits for one that is still telling subscribers
	return err
}

var errStalled = errors.New("did not send its members")

// joinPatiently waits for a seed that is not up yet, or so swamped that its link
// was given up for silent.
func (m *Membership) joinPatiently(ctx context.Context, seed string) error {
	deadline := time.Now().Add(m.seedWait)
	for first, stalls := true, 0; ; first = false {
		err := m.joinThrough(ctx, seed)
		if (errors.Is(err, errStalled) || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil) && stalls < maxStalls {
			stalls, deadline = stalls+1, time.Now().Add(m.seedWait)
			continue
		}
		if !link.Unanswered(err) || !time.Now().Before(deadline) {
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
			return overlay.ErrClosed
		}
	}
}

// seekSeed keeps trying the address of a failed member, if that was a seed. The
// backbone dials only the node itself, and whoever is started there in its place
// has another identity, and is a cluster of one.
func (m *Membership) seekSeed(failed peer.ID) {
	m.mu.Lock()
	seed, ok := m.seeds[failed]
	delete(m.seeds, failed)
	m.mu.Unlock()
	if !ok {
		return
	}
	m.spawn(func() {
		start := time.Now()
		for rest := time.Second; time.Since(start) < seedMemory && m.pause(rest); rest = min(2*rest, lastSeedPause) {
			m.mu.Lock()
			_, back := m.members[failed]
			if back {
				m.seeds[failed] = seed
			}
			m.mu.Unlock()
			if back || m.Self().State == Leaving || m.joinThrough(m.life, seed) == nil {
				return
			}
		}
	})
}

func (m *Membership) joinThrough(ctx context.Context, seed string) error {
	id, err := m.net.Connect(ctx, seed)
	if err != nil {
		return err
	}
	if err := m.meet(ctx, id, seed); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seeds[id] = seed
	return nil
}

// meet waits until this node and the one that it has just linked to at seed know
// each other. In a small cluster they exchange lists, which is quickest. In a
// large one that would swamp a seed that many come to, and the routes bring the
// members as well.
func (m *Membership) meet(ctx context.Context, id peer.ID, seed string) error {
	crowded, err := m.net.Greeted(ctx, id)
	switch {
	case err != nil:
	case crowded:
		err = m.net.AwaitBackbone(ctx, id)
	default:
		// memberlist takes no context. Its exchange ends by itself or with Close.
		done := make(chan error, 1)
		if !m.spawn(func() { done <- m.exchangeLists(id) }) {
			return overlay.ErrClosed
		}
		select {
		case err = <-done:
		case <-ctx.Done():
		}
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
