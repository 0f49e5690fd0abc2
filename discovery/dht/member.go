package dht

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// The pause between two refreshes doubles from shortestPause
	// to renewPause while nothing happens.
	shortestPause = 250 * time.Millisecond
	renewPause    = 15 * time.Second
	// outagePause is the longest pause while no rendezvous answers. One that
	// restarts has no records, and until they are back newcomers find nobody.
	outagePause = 2 * time.Second
	// searchTimeout bounds a newcomer's first search. The search goes on after it,
	// in a node that is by then a cluster of one.
	searchTimeout = 5 * time.Second
	joinTimeout   = 10 * time.Second
)

// member keeps one node listed, and in one cluster with the others that are.
//
// Each refresh writes the node's record before it reads the rest. So of two nodes
// that start at the same moment, at least one sees the other. That can still
// leave several groups, which later refreshes merge.
type member struct {
	node      discovery.Seeker
	directory *directory
	prober    *prober
}

func newMember(c Cluster, node discovery.Seeker) (*member, error) {
	endpoint, err := link.New(link.Config{Token: node.Token, Kinds: node.Links})
	if err != nil {
		return nil, err
	}
	d, err := openDirectory(c, node.Token)
	if err != nil {
		return nil, err
	}
	return &member{node, d, &prober{dial: endpoint.Dial}}, nil
}

// start makes the first refresh. Finding nobody is no error; finding no rendezvous
// is, because the node could not be found either. So is finding only members of
// another version: the node would found a second cluster under their name.
func (m *member) start(ctx context.Context) error {
	deadline := time.Now().Add(m.node.Wait)
	nonMembers, err := m.refresh(ctx)
	for err != nil && time.Now().Before(deadline) && cond.Sleep(ctx, shortestPause) == nil {
		nonMembers, err = m.refresh(ctx)
	}
	if err == nil {
		search, cancel := context.WithTimeout(ctx, searchTimeout)
		defer cancel()
		if failure := m.merge(search, nonMembers); link.OtherVersion(failure) {
			err = failure
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// maintain refreshes and merges until ctx ends, and then closes the directory.
func (m *member) maintain(ctx context.Context) {
	defer m.directory.close()
	pause, outage := shortestPause, false
	refusals := rate.Sometimes{Interval: time.Hour}
	for m.wait(ctx, pause) == nil {
		nonMembers, err := m.refresh(ctx)
		mergeErr := m.merge(ctx, nonMembers)
		if link.OtherVersion(mergeErr) {
			refusals.Do(func() { m.node.Logger.Warn("cannot merge with a node that has the cluster's name", "why", mergeErr) })
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if !outage {
				m.node.Logger.Warn("newcomers cannot find this node until a rendezvous is back", "why", err)
				pause = shortestPause
			}
			pause = min(2*pause, outagePause)
		case mergeErr == nil || outage:
			pause = shortestPause // there may be more groups
		default:
			pause = min(2*pause, renewPause)
		}
		outage = err != nil
	}
}

// wait returns after about pause, or sooner if a rendezvous hangs up. The jitter keeps
// members that started together from refreshing together.
func (m *member) wait(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause - rand.N(pause/4)):
		return nil
	case <-m.directory.hungUp:
		return cond.Sleep(ctx, shortestPause)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// refresh renews the node's record, and returns those of nodes that are no members.
func (m *member) refresh(ctx context.Context) ([]record, error) {
	records, err := m.directory.exchange(ctx, new(m.node.Contact()))
	members := map[peer.ID]bool{}
	for _, id := range m.node.Members() {
		members[id] = true
	}
	return slices.DeleteFunc(records, func(r record) bool { return members[r.ID] }), err
}

// merge joins the first of the listed nodes that accepts it, or fails as [prober.first] does.
func (m *member) merge(ctx context.Context, nonMembers []record) error {
	for {
		found, err := m.prober.first(ctx, nonMembers)
		if err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, joinTimeout)
		err = m.node.Join(limited, found.id, found.addr)
		cancel()
		if err == nil {
			m.node.Logger.Info("joined a member found by name", "addr", found.addr)
			return nil
		}
		m.node.Logger.Debug("no join through a listed node", "addr", found.addr, "why", err)
		nonMembers = slices.DeleteFunc(nonMembers, func(r record) bool { return r.ID == found.id })
	}
}
