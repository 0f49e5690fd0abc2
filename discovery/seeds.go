package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// addressesAtOnce bounds the dials for a name that has hundreds of addresses.
	addressesAtOnce = 4
	// The pause between two checks of the seeds doubles from the first to the last.
	firstSeedCheck = time.Second
	lastSeedCheck  = 30 * time.Second
)

// seedTracker remembers which member is at each seed address of one Join. A node that
// is restarted at such an address has a new ID, so the backbone does not dial it. It
// would stay a cluster of one if the tracker did not dial the address again.
type seedTracker struct {
	m      *Membership
	seeds  []string
	isSeed atomic.Bool

	mu     sync.Mutex
	nodeAt map[string]peer.ID // the node that was last found at each address
}

// addressesOf returns what to dial for a seed, in a random order so that many
// joiners spread out. A seed that does not resolve is returned as it is, and the dial
// reports why.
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

// joinAny joins through one of a seed's addresses, or returns the most useful
// of their failures.
func (s *seedTracker) joinAny(ctx context.Context, seed string, addrs []string) error {
	failures := cond.FirstToWork(ctx, addrs, addressesAtOnce, s.joinThrough)
	if len(failures) == 0 {
		return nil
	}
	err := failures[max(0, slices.IndexFunc(failures, answered))]
	if !strings.Contains(err.Error(), seed) {
		return fmt.Errorf("the seed %s: %w", seed, err)
	}
	return err
}

func (s *seedTracker) joinThrough(ctx context.Context, addr string) error {
	id, err := s.m.net.Connect(ctx, peer.ID{}, addr)
	if err == nil {
		err = s.m.syncWithSeed(ctx, id, addr)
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
	s.nodeAt[addr] = id
	return err
}

// watch dials the seed addresses at which there is no member, until the node leaves.
func (s *seedTracker) watch() {
	gone := make(chan struct{}, 1)
	defer s.m.Subscribe(func(member Member) {
		if member.State != Alive && member.State != Leaving && s.isAtSeed(member.ID) {
			cond.Offer(gone, struct{}{})
		}
	})()
	warnings := rate.Sometimes{Interval: time.Hour}
	for pause := firstSeedCheck; ; {
		select {
		case <-s.m.life.Done():
			return
		case <-gone:
			pause = firstSeedCheck
			continue
		// All nodes see a seed go at once. They check at different times, so that
		// the first to find a new one merges it for all.
		case <-time.After(pause/2 + rand.N(pause/2)):
			pause = min(2*pause, lastSeedCheck)
		}
		if s.m.Self().State == Leaving {
			return
		}
		unclaimed := s.unclaimedAddrs()
		if len(unclaimed) == 0 {
			continue
		}
		failures := cond.FirstToWork(s.m.life, unclaimed, addressesAtOnce, s.joinThrough)
		if len(failures) == 0 {
			s.m.log.Info("linked up with a node that has appeared at a seed's address")
			pause = firstSeedCheck // there may be more groups to merge with
		}
		if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, link.ErrToken) || link.OtherVersion(err) }); i >= 0 {
			warnings.Do(func() { s.m.log.Warn("cannot merge with the node at a seed's address", "why", failures[i]) })
		}
	}
}

func (s *seedTracker) isAtSeed(id peer.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(s.nodeAt)), id)
}

// unclaimedAddrs resolves the seeds again, and returns the addresses at which no
// member in reach was found, and that none advertises. Skipping the advertised ones
// avoids a full mesh in a cluster whose members are all seeds.
func (s *seedTracker) unclaimedAddrs() (unclaimed []string) {
	var addrs []string
	for _, seed := range s.seeds {
		addrs = append(addrs, addressesOf(s.m.life, seed)...)
	}
	present, claimed := map[peer.ID]bool{}, map[string]peer.ID{}
	for _, member := range s.m.Members() {
		if member.State == Suspect { // a driver may keep it for long, and another node be there by now
			continue
		}
		present[member.ID] = true
		for _, addr := range member.Addrs {
			claimed[addr] = member.ID
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.nodeAt
	s.nodeAt = map[string]peer.ID{}
	for _, addr := range addrs {
		if id := found[addr]; present[id] {
			s.nodeAt[addr] = id
		} else if id, ok := claimed[addr]; ok {
			s.nodeAt[addr] = id
		} else {
			unclaimed = append(unclaimed, addr)
		}
	}
	return unclaimed
}

// lookupTimeout is as long as a dial waits for its first reply.
const lookupTimeout = 3 * time.Second

// lookup is the resolver. Tests replace it, so that they do not ask the machine's.
var lookup = net.DefaultResolver.LookupNetIP

// ResolveSeed returns all the addresses of host:port, or of a host with the default
// port. A dial would settle for the first that answers, which may be the dialler's own.
// It returns none for a seed that is malformed or unknown.
func ResolveSeed(ctx context.Context, seed string) (addrs []netip.AddrPort) {
	host, port, err := link.SplitAddr(seed, link.DefaultPort)
	if err != nil {
		return nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), port)}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, _ := lookup(ctx, "ip", host) // dialling the name tells what is wrong with it
	for _, ip := range ips {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), port))
	}
	return addrs
}
