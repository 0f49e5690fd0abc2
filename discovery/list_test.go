package discovery

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing/peer"
)

func TestTheListForgetsNodesThatHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		join := func(name string, seed *Membership) *Membership {
			m := startAlone(t, network.Host(name), Config{Name: name})
			if err := m.Join(t.Context(), []string{seed.net.Addr()}); err != nil {
				t.Fatal(err)
			}
			return m
		}
		first := startAlone(t, network.Host("first"), Config{Name: "first"})
		permanent := []*Membership{first, join("second", first)}
		for i := range 3 * minStale {
			joiner := join(fmt.Sprint("joiner", i), permanent[i%2])
			if members, entries := len(joiner.Members()), joiner.list.Load().NumMembers(); members != 3 || entries != 3 {
				t.Fatalf("joiner %d has %d members and %d entries, want 3 of each", i, members, entries)
			}
			if i%3 > 0 { // the others crash
				_ = joiner.Leave(t.Context())
			}
			joiner.Close()
			joiner.net.Close()
			time.Sleep(10 * time.Second)
		}
		for _, m := range permanent {
			m.mu.Lock()
			records := len(m.detector.records)
			m.mu.Unlock()
			if entries := m.list.Load().NumMembers(); entries > minStale+3 || records > minStale+3 || len(m.Members()) != 2 {
				t.Errorf("%s has %d entries, %d records and the members %v", m.Self().Name, entries, records, m.Members())
			}
		}
	})
}

func TestNewMetadataReachesAllSoonerThanGossipWould(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		nodes := []*Membership{startAlone(t, network.Host("mover"), Config{})}
		mover := nodes[0]
		for i := range 8 {
			nodes = append(nodes, startAlone(t, network.Host(fmt.Sprint("node", i)), Config{}))
			if err := nodes[i+1].Join(t.Context(), []string{mover.net.Addr()}); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(10 * time.Second)
		mover.mu.Lock()
		mover.self.Contact.Addrs = nil // so that its real ones are a change
		mover.mu.Unlock()
		mover.wake()
		time.Sleep(100 * time.Millisecond)
		for i, m := range nodes[1:] {
			m.mu.Lock()
			if meta := m.detector.records[mover.net.ID()].meta; meta.Revision != 2 || !slices.Equal(meta.Contact.Addrs, mover.net.Contact().Addrs) {
				t.Errorf("node %d has %+v", i, meta)
			}
			m.mu.Unlock()
		}
	})
}

// Two goroutines may send a status at once, and the older one may be second.
func TestAnOutdatedStatusChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		seed, leaver := startAlone(t, network.Host("seed"), Config{}), startAlone(t, network.Host("leaver"), Config{})
		if err := leaver.Join(t.Context(), []string{seed.net.Addr()}); err != nil {
			t.Fatal(err)
		}
		leaver.SetLeaving()
		status.Send(leaver.net.RPC(), seed.net.ID(), statusNotice{})
		time.Sleep(time.Second)
		if !slices.ContainsFunc(seed.Members(), func(m Member) bool { return m.State == Leaving }) {
			t.Errorf("the members are %v", seed.Members())
		}
	})
}

func TestAPartitionHealsAfterBothSidesHaveCompacted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		a, b := startAlone(t, network.Host("a"), Config{}), startAlone(t, network.Host("b"), Config{})
		if err := b.Join(t.Context(), []string{a.net.Addr()}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second) // a node that never saw its route to the other would still expect one
		network.Cut("a", "b")
		time.Sleep(20 * time.Second)
		for _, m := range []*Membership{a, b} {
			m.mu.Lock()
			for i := range minStale {
				m.detector.List(peer.ID{1, byte(i)}, Metadata{}, 0)
			}
			m.mu.Unlock()
			m.wake()
			time.Sleep(time.Second)
			if l := m.list.Load(); l.generation != 1 || l.NumMembers() != 1 {
				t.Fatalf("list %d has %d entries, want only its own in list 1", l.generation, l.NumMembers())
			}
		}
		network.Heal("a", "b")
		time.Sleep(time.Minute)
		for _, m := range []*Membership{a, b} {
			if entries := m.list.Load().NumMembers(); len(m.Members()) != 2 || entries != 2 {
				t.Errorf("there are %d entries and the members %v", entries, m.Members())
			}
		}
	})
}
