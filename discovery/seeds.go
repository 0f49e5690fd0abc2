package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// addressesAtOnce bounds the dials for a name that has hundreds of addresses.
	addressesAtOnce = 4
	// The longest pause between two looks at the seeds doubles from the first to the last.
	firstSeedLook = time.Second
	lastSeedLook  = 30 * time.Second
)

// seeding is what a node knows of the seeds of one Join. The backbone dials only
// members, and a node that is started at a seed's address has a new identity. It
// is a cluster of one until somebody dials that address.
type seeding struct {
	m      *Membership
	seeds  []string
	isSeed atomic.Bool

	mu      sync.Mutex
	holders map[string]peer.ID // who was last found at each address
}

func newSeeding(m *Membership, seeds []string) *seeding {
	return &seeding{m: m, seeds: slices.Clone(seeds), holders: map[string]peer.ID{}}
}

// addressesOf returns what to dial for a seed, in a random order so that a crowd
// spreads out. A seed that has no address is left to the dial, which says why.
func addressesOf(ctx context.Context, seed string) (addrs []string) {
	for _, addr := range ResolveSeed(ctx, seed) {
		addrs = append(addrs, addr.String())
	}
	if len(addrs) == 0 {
		return []string{seed}
	}
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	return addrs
}

// joinAny joins through one of a seed's addresses, or returns the most telling
// of their failures.
func (s *seeding) joinAny(ctx context.Context, seed string, addrs []string) error {
	failures := firstToWork(ctx, addrs, addressesAtOnce, s.joinThrough)
	if len(failures) == 0 {
		return nil
	}
	err := failures[max(0, slices.IndexFunc(failures, answered))]
	if !strings.Contains(err.Error(), seed) {
		return fmt.Errorf("the seed %s: %w", seed, err)
	}
	return err
}

func (s *seeding) joinThrough(ctx context.Context, addr string) error {
	id, err := s.m.net.Connect(ctx, addr)
	if err == nil {
		err = s.m.meet(ctx, id, addr)
	}
	if errors.Is(err, link.ErrSelf) {
		role := s.m.Self().Role
		s.isSeed.Store(role != Guest && role != Child)
		id = s.m.net.ID()
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders[addr] = id
	return err
}

// keep tries the seeds' addresses that have no member, until the node leaves.
func (s *seeding) keep() {
	gone := make(chan struct{}, 1)
	defer s.m.Subscribe(func(member Member) {
		if (member.State == Left || member.State == Failed) && s.holds(member.ID) {
			offer(gone, struct{}{})
		}
	})()
	strangers := rate.Sometimes{Interval: time.Hour}
	for rest := firstSeedLook; ; {
		select {
		case <-s.m.life.Done():
			return
		case <-gone:
			rest = firstSeedLook
			continue
		// All nodes see a seed go at once. If they look at different times, the
		// first to find a new one merges it for the rest.
		case <-time.After(rest/2 + rand.N(rest/2)):
			rest = min(2*rest, lastSeedLook)
		}
		if s.m.Self().State == Leaving {
			return
		}
		vacant := s.vacancies()
		if len(vacant) == 0 {
			continue
		}
		failures := firstToWork(s.m.life, vacant, addressesAtOnce, s.joinThrough)
		if len(failures) == 0 {
			s.m.log.Info("linked up with a node that has appeared at a seed's address")
			rest = firstSeedLook // there may be more groups to merge with
		}
		if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, link.ErrToken) || link.OtherVersion(err) }); i >= 0 {
			strangers.Do(func() { s.m.log.Warn("cannot merge with the node at a seed's address", "why", failures[i]) })
		}
	}
}

func (s *seeding) holds(id peer.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(s.holders)), id)
}

// vacancies returns the seeds' present addresses at which no member was found,
// and that none advertises. That spares a cluster whose every member is a seed from
// linking them all.
func (s *seeding) vacancies() (vacant []string) {
	var addrs []string
	for _, seed := range s.seeds {
		addrs = append(addrs, addressesOf(s.m.life, seed)...)
	}
	present, claimed := map[peer.ID]bool{}, map[string]peer.ID{}
	for _, member := range s.m.Members() {
		present[member.ID] = true
		for _, addr := range member.Addrs {
			claimed[addr] = member.ID
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.holders
	s.holders = map[string]peer.ID{}
	for _, addr := range addrs {
		if id := found[addr]; present[id] {
			s.holders[addr] = id
		} else if id, ok := claimed[addr]; ok {
			s.holders[addr] = id
		} else {
			vacant = append(vacant, addr)
		}
	}
	return vacant
}
