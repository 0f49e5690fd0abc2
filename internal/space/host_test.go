package space

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// The tests of package vnode cover what an app can see. These cover the rest.

func withHosts(t *testing.T, f func(t *testing.T, c *clustertest.Cluster, a, b *Manager)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		var hosts []*Manager
		c.Setup = func(n *clustertest.Node) {
			h := NewManager(n.Net, n.Members, n.Logger)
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

func TestSearchEndsWhenANodeFailsAndIsBackAtOnce(t *testing.T) {
	withHosts(t, func(t *testing.T, c *clustertest.Cluster, a, b *Manager) {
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
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		first, second := must(a.Open("x")), must(b.Open("x"))
		first.lost(func(at ownership.Endpoint) bool { return at == second.endpoint() })
		if err := second.Recv(t.Context(), &delivery.Delivery{}, &delivery.Match{}, nil); !errors.Is(err, delivery.ErrEvicted) {
			t.Fatalf("Recv: %v, want ErrEvicted", err)
		}
		if again := must(b.Open("x")); again.process == second.process || len(again.Processes()) != 2 {
			t.Errorf("opened anew, the space has %+v", again.Processes())
		}
	})
}

func TestMailHolderLeavesOnceRelieved(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		ports := func() int { return len(a.spaces()) + len(b.spaces()) }
		s := must(a.Open("x"))
		if err := errors.Join(s.Send(t.Context(), s.Self(), 1, 0, nil), s.Close(t.Context())); err != nil {
			t.Fatal(err)
		}
		if ports() != 1 {
			t.Fatalf("%d processes run, want one mail holder", ports())
		}
		s = must(b.Open("x"))
		clustertest.Eventually(t, "the mail holder has left", func() bool { return ports() == 1 })
		if err := s.Assume(t.Context(), interval.Range(1, 2)); err != nil {
			t.Fatal(err)
		}
		if err := s.Recv(t.Context(), &delivery.Delivery{}, &delivery.Match{}, nil); err != nil {
			t.Fatal(err)
		}
	})
}

func TestLeaveWaitsForAMailHolderThatIsBeingReplaced(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		s := must(a.Open("x"))
		if err := errors.Join(s.Send(t.Context(), s.Self(), 1, 0, nil), s.Close(t.Context())); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second) // simulated: the mail holder becomes the leader
		if len(a.spaces()) == 0 {
			a, b = b, a
		}
		a.stop(false)
		if !a.spaces()[0].asLeader(func(sd *side) { sd.s.proc.Dissolve() }) {
			t.Fatal("the mail holder was not evicted")
		}
		if err := a.Leave(t.Context()); err != nil {
			t.Fatal(err)
		}
		a.Close()
		s = must(b.Open("x"))
		if err := s.Assume(t.Context(), interval.Range(1, 2)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second) // simulated
		for _, want := range []bool{true, false} {
			if got := must(s.TryRecv(&delivery.Delivery{}, &delivery.Match{})); got != want {
				t.Fatalf("received a message: %t, want %t", got, want)
			}
		}
	})
}

func TestWatcherThatFallsBehindIsTold(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, _ *Manager) {
		s := must(a.Open("x"))
		seen := 0
		err := s.Watch(t.Context(), func(delivery.Event) bool {
			if seen++; seen == 1 {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.publish(make([]delivery.Event, 2*maxUnseenEvents))
			}
			return true
		})
		if !errors.Is(err, errWatcherBehind) || seen != 1+maxUnseenEvents {
			t.Errorf("the watch ended after %d events with: %v", seen, err)
		}
	})
}

// foundApart founds a side of its own, which takes part in no contest.
func foundApart(h *Manager) {
	s := must(h.newSpace("x", false, nil))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc = delivery.Found(ownership.Member{Endpoint: s.endpoint()}, delivery.DefaultLimits, s.sendFrame)
	s.self = s.proc.Self()
}

func TestStrandedLeaverTakesNoMailHolderFromAnotherSide(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		leaver := must(a.Open("x"))
		time.Sleep(time.Second) // simulated: its hails pass
		foundApart(b)
		if err := leaver.Send(t.Context(), leaver.Self(), 1, 0, nil); err != nil {
			t.Fatal(err)
		}
		if err := a.Leave(t.Context()); !errors.Is(err, delivery.ErrUndelivered) {
			t.Errorf("the leave ended with %v, want ErrUndelivered", err)
		}
	})
}

func TestJoinerWithAFullBacklogGivesUp(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, _ *Manager) {
		s, body := must(a.newSpace("x", false, nil)), make([]byte, 1<<20)
		for kept := int64(0); !s.ended; kept += int64(len(body)) {
			if kept > delivery.DefaultLimits.Total {
				t.Fatalf("the backlog has %d bytes", kept)
			}
			must(s.receive(kindProcess, &ownership.Endpoint{Node: a.net.ID()}, wire.NewReader(nil), body))
		}
	})
}

func feignStop(h *Manager) {
	h.pulse.mu.Lock()
	defer h.pulse.mu.Unlock()
	h.pulse.last = h.pulse.last.Add(-time.Minute)
}

// The process is one of two, and would win a tie.
func TestProcessThatWasStoppedGivesWayUnseen(t *testing.T) {
	withHosts(t, func(t *testing.T, c *clustertest.Cluster, a, b *Manager) {
		if a.net.ID().Compare(b.net.ID()) > 0 {
			a, b = b, a
		}
		stopped, other := must(a.Open("x")), must(b.Open("x"))
		watched := make(chan error)
		go func() {
			watched <- stopped.Watch(t.Context(), func(e delivery.Event) bool { return e.Kind != delivery.Failed })
		}()
		c.Cut("a", "b")
		feignStop(a)
		clustertest.Eventually(t, "each is alone", func() bool { return len(stopped.Processes())+len(other.Processes()) == 2 })
		c.Heal("a", "b")
		for _, err := range []error{stopped.Assume(t.Context(), interval.Range(0, 1)), <-watched} {
			if !errors.Is(err, delivery.ErrEvicted) {
				t.Errorf("got %v, want ErrEvicted", err)
			}
		}
	})
}

func TestDoubtEnds(t *testing.T) {
	withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		s, other := must(a.Open("x")), must(b.Open("x"))
		feignStop(a)
		other.abort()
		synctest.Wait()
		began := time.Now()
		if err := s.Assume(t.Context(), interval.Range(0, 1)); err != nil || time.Since(began) != doubtTime {
			t.Errorf("Assume returned %v after %v", err, time.Since(began))
		}
	})
}

// FuzzHost gives a node that is in a space a frame from another.
func FuzzHost(f *testing.F) {
	named := func(k kind, before, after []byte) []byte {
		w := append(appendHead(nil, k, 0, 1), before...)
		w.Text("x")
		return append(w, after...)
	}
	var node peer.ID
	f.Add(named(kindProbe, []byte{1}, nil), []byte{})
	f.Add(named(kindAnswer, []byte{1}, append([]byte{1, 1}, node[:]...)), []byte{})
	f.Add(named(kindRecruit, nil, nil), []byte{})
	f.Add(named(kindReferral, nil, node[:]), []byte{})
	f.Add(named(kindContest, nil, append([]byte{2, 9}, node[:]...)), []byte{})
	f.Add(append([]byte(appendHead(nil, kindJoin, 1, 2)), 1, 'c', 0), []byte{})
	for _, k := range []kind{kindProcess, kindWelcome, kindAbsent, kindRecruited} {
		f.Add(append([]byte(appendHead(nil, k, 1, 1)), 1), []byte{1, 1})
	}
	f.Fuzz(func(t *testing.T, head, body []byte) {
		withHosts(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
			must(a.Open("x"))
			must(b.Open("x"))
			a.receive(b.net.ID(), head, body)
			time.Sleep(time.Second) // simulated: all that follows from it happens
			if err := must(a.Open("y")).Close(t.Context()); err != nil {
				t.Error(err)
			}
		})
	})
}
