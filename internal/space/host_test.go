package space

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/clustertest"
	"github.com/phx-grid/phx/internal/custody"
	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/ledger"
)

// The tests of package vnode cover what an app can see. These cover the rest.

func withHosts(t *testing.T, f func(t *testing.T, c *clustertest.Cluster, a, b *Host)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		var hosts []*Host
		c.Setup = func(n *clustertest.Node) {
			h := NewHost(n.Net, n.Members, n.Logger)
			t.Cleanup(h.Close)
			hosts = append(hosts, h)
		}
		c.Mesh("a", "b")
		f(t, c, hosts[0], hosts[1])
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAttach(t *testing.T) {
	withHosts(t, func(t *testing.T, c *clustertest.Cluster, a, b *Host) {
		founder := must(a.Create())

		c.Stall("a", "b")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := b.Attach(ctx, founder.Endpoint()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an attach that ran out of time: %v", err)
		}
		c.Heal("a", "b")

		joiner := must(b.Attach(t.Context(), founder.Endpoint()))
		clustertest.Eventually(t, "the joiner that gave up is out", func() bool { return len(joiner.Processes()) == 2 })

		founder.Discard()
		clustertest.Eventually(t, "the founder is out", func() bool { return len(joiner.Processes()) == 1 })
		if _, err := b.Attach(t.Context(), founder.Endpoint()); !errors.Is(err, custody.ErrGone) {
			t.Errorf("an attach to a process that is gone: %v", err)
		}
	})
}

func TestSearchEndsWhenANodeFailsAndIsBackAtOnce(t *testing.T) {
	withHosts(t, func(t *testing.T, c *clustertest.Cluster, a, b *Host) {
		c.Stall("a", "b")
		opened := make(chan *Space, 1)
		go func() { opened <- must(a.Open("x")) }()
		synctest.Wait()
		a.memberChanged(discovery.Member{ID: b.net.ID(), State: discovery.Failed})
		a.memberChanged(discovery.Member{ID: b.net.ID(), State: discovery.Alive})
		synctest.Wait()
		if len(opened) == 0 {
			t.Error("the search waits for an answer that was lost")
		}
		c.Heal("a", "b")
		<-opened
	})
}

func TestProcessTakenForDeadIsEvicted(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Host) {
		first, second := must(a.Open("x")), must(b.Open("x"))
		first.lost(func(at ledger.Endpoint) bool { return at == second.Endpoint() }, false)
		if _, err := second.Recv(t.Context(), custody.Match{}); !errors.Is(err, custody.ErrEvicted) {
			t.Fatalf("Recv: %v, want ErrEvicted", err)
		}
		if again := must(b.Open("x")); again == second || len(again.Processes()) != 2 {
			t.Errorf("opened anew, the space has %+v", again.Processes())
		}
	})
}

func TestKeeperLeavesOnceRelieved(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Host) {
		ports := func() int { return len(a.spaces()) + len(b.spaces()) }
		s := must(a.Open("x"))
		if err := errors.Join(s.Send(t.Context(), s.Self(), interval.Range(1, 2), 0, nil), s.Close(t.Context())); err != nil {
			t.Fatal(err)
		}
		if ports() != 1 {
			t.Fatalf("%d processes run, want one keeper", ports())
		}
		s = must(b.Open("x"))
		clustertest.Eventually(t, "the keeper has left", func() bool { return ports() == 1 })
		if err := s.Assume(t.Context(), interval.Range(1, 2)); err != nil {
			t.Fatal(err)
		}
		must(s.Recv(t.Context(), custody.Match{}))
	})
}

func TestWatcherThatFallsBehindIsTold(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, _ *Host) {
		s := must(a.Create())
		seen := 0
		err := s.Watch(t.Context(), func(custody.Event) bool {
			if seen++; seen == 1 {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.publish(make([]custody.Event, 2*maxUnseenEvents))
			}
			return true
		})
		if !errors.Is(err, errWatcherBehind) || seen != 1+maxUnseenEvents {
			t.Errorf("the watch ended after %d events with: %v", seen, err)
		}
	})
}
