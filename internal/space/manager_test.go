package space

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/rpc"
)

// The tests of package vnode cover what an app can see. These cover the rest.

func withManagers(t *testing.T, f func(t *testing.T, c *clustertest.Cluster, a, b *Manager)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		managers := startManagers(t, c, "a", "b")
		f(t, c, managers[0], managers[1])
	})
}

func startManagers(t *testing.T, c *clustertest.Cluster, names ...string) (managers []*Manager) {
	c.Setup = func(n *clustertest.Node) {
		m := NewManager(n.Net, n.Members, n.Logger)
		t.Cleanup(m.Close)
		managers = append(managers, m)
	}
	c.Mesh(names...)
	return managers
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSearchAsksAgainWhenANodeFailsAndIsBackAtOnce(t *testing.T) {
	withManagers(t, func(t *testing.T, c *clustertest.Cluster, a, b *Manager) {
		must(b.Open("x"))
		c.Stall("a", "b")
		opened := make(chan *Space, 1)
		go func() { opened <- must(a.Open("x")) }()
		synctest.Wait()
		a.net.Sever(b.net.ID())
		a.net.Admit(b.net.ID())
		synctest.Wait()
		c.Heal("a", "b")
		clustertest.Eventually(t, "the search has ended", func() bool { return len(opened) > 0 })
		if got := (<-opened).Processes(); len(got) != 2 {
			t.Errorf("the searcher is in a space with %+v", got)
		}
	})
}

// A node that wakes from a stop finds its flows reset one by one, while its app opens the space again.
func TestOpeningASpaceJustAfterAResetEvictsNobody(t *testing.T) {
	for name, first := range map[string]int{"both are in it": 0, "only the second is in it": 1} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				managers := startManagers(t, c, "waker", "first", "second")
				waker, others := managers[0], managers[1:]
				var spaces []*Space
				for _, m := range others[first:] {
					spaces = append(spaces, must(m.Open("x")))
				}
				time.Sleep(time.Second) // simulated: the membership comes to rest

				// Membership reports the first reset at once, and the second after a pause.
				for _, m := range others {
					m.net.Sever(waker.net.ID())
					m.net.Admit(waker.net.ID())
					referTo.Send(m.net.RPC(), waker.net.ID(), referral{}) // any message shows the reset
					synctest.Wait()
				}
				if !waker.net.HasGone(others[1].net.ID()) {
					t.Fatal("the second reset is not waiting to be reported")
				}
				spaces = append(spaces, must(waker.Open("x")))
				time.Sleep(time.Second) // simulated
				for _, s := range spaces {
					if got := s.Processes(); len(got) != len(spaces) {
						t.Errorf("a process sees %+v", got)
					}
				}
			})
		})
	}
}

func TestProcessTakenForDeadIsEvicted(t *testing.T) {
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		first, second := must(a.Open("x")), must(b.Open("x"))
		first.do(func() { first.proc.Lose(func(at ownership.Endpoint) bool { return at == second.proc.Member.Endpoint }) })
		if err := second.Recv(t.Context(), &delivery.Delivery{}, &delivery.Match{}, nil); !errors.Is(err, delivery.ErrEvicted) {
			t.Fatalf("Recv: %v, want ErrEvicted", err)
		}
		if again := must(b.Open("x")); again.process == second.process || len(again.Processes()) != 2 {
			t.Errorf("opened anew, the space has %+v", again.Processes())
		}
	})
}

func TestTheSenderOfAMalformedFrameIsFailed(t *testing.T) {
	for _, k := range []port.Kind{port.KindDelivery, 0xff} {
		withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
			first, second := must(a.Open("x")), must(b.Open("x"))
			a.receive(b.net.ID(), port.AppendHead(nil, k, first.port, second.port), nil)
			if got := first.Processes(); len(got) != 1 {
				t.Errorf("after a frame of kind %d, the space has %+v", k, got)
			}
		})
	}
}

func TestOpeningASpaceDoesNotWaitForADriverThatIsAway(t *testing.T) {
	withManagers(t, func(t *testing.T, c *clustertest.Cluster, a, _ *Manager) {
		c.Traits.DriverWait = time.Hour
		driver := c.Start("driver", c.Nodes()[0])
		c.Converge()
		c.Stall("driver", "a")
		c.Stall("driver", "b")
		if must(a.Open("x")); a.net.HasGone(driver.Net.ID()) {
			t.Error("the search has waited until the driver failed")
		}
	})
}

func TestMailHolderLeavesOnceRelieved(t *testing.T) {
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		ports := func() int { return len(a.processes()) + len(b.processes()) }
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
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		s := must(a.Open("x"))
		if err := errors.Join(s.Send(t.Context(), s.Self(), 1, 0, nil), s.Close(t.Context())); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second) // simulated: the mail holder becomes the leader
		if len(a.processes()) == 0 {
			a, b = b, a
		}
		a.mu.Lock()
		a.leaving = true
		a.mu.Unlock()
		p := a.processes()[0]
		if p.do(p.proc.Dissolve); p.proc.HeldMail() == nil {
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
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, _ *Manager) {
		s := must(a.Open("x"))
		seen := 0
		err := s.Watch(t.Context(), func(delivery.Event) bool {
			if seen++; seen == 1 {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.publish(make([]delivery.Event, 2*maxQueuedEvents))
			}
			return true
		})
		if !errors.Is(err, errWatcherBehind) || seen != 1+maxQueuedEvents {
			t.Errorf("the watch ended after %d events with: %v", seen, err)
		}
	})
}

// foundApart founds a side of its own, which takes part in no merge.
func foundApart(m *Manager) {
	s := must(m.newProcess("x", false, nil))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proc.Process = delivery.Found(s.proc.Member, delivery.DefaultLimits, nil)
	s.self = s.proc.Self()
}

func TestLastLeaverTakesNoMailHolderFromAnotherSide(t *testing.T) {
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		leaver := must(a.Open("x"))
		time.Sleep(time.Second) // simulated: its announcements pass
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
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, _ *Manager) {
		s, body := must(a.newProcess("x", false, nil)), make([]byte, 1<<20)
		for kept := int64(0); !s.proc.Closed(); kept += int64(len(body)) {
			if kept > delivery.DefaultLimits.Total {
				t.Fatalf("the backlog has %d bytes", kept)
			}
			a.receive(a.net.ID(), port.AppendHead(nil, port.KindDelivery, s.port, 0), body)
		}
	})
}

func feignPause(m *Manager) {
	m.pauses.mu.Lock()
	defer m.pauses.mu.Unlock()
	m.pauses.last = m.pauses.last.Add(-time.Minute)
}

// The process is one of two, and would win a tie.
func TestProcessThatWasStoppedGivesWayQueued(t *testing.T) {
	withManagers(t, func(t *testing.T, c *clustertest.Cluster, a, b *Manager) {
		if a.net.ID().Compare(b.net.ID()) > 0 {
			a, b = b, a
		}
		stopped, other := must(a.Open("x")), must(b.Open("x"))
		watched := make(chan error)
		go func() {
			watched <- stopped.Watch(t.Context(), func(e delivery.Event) bool { return e.Kind != delivery.Failed })
		}()
		c.Cut("a", "b")
		feignPause(a)
		clustertest.Eventually(t, "each is alone", func() bool { return len(stopped.Processes())+len(other.Processes()) == 2 })
		c.Heal("a", "b")
		for _, err := range []error{stopped.Assume(t.Context(), interval.Range(0, 1)), <-watched} {
			if !errors.Is(err, delivery.ErrEvicted) {
				t.Errorf("got %v, want ErrEvicted", err)
			}
		}
	})
}

func TestQuarantineEnds(t *testing.T) {
	withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
		s, other := must(a.Open("x")), must(b.Open("x"))
		feignPause(a)
		other.do(other.proc.Discard)
		synctest.Wait()
		began := time.Now()
		if err := s.Assume(t.Context(), interval.Range(0, 1)); err != nil || time.Since(began) != quarantineTime {
			t.Errorf("Assume returned %v after %v", err, time.Since(began))
		}
	})
}

// decoded returns as much of a T as data has.
func decoded[T any](data []byte) (v T) {
	_ = rpc.Unmarshal(data, &v)
	return v
}

// FuzzManager gives a node that is in a space a frame from another, and its body as each request.
func FuzzManager(f *testing.F) {
	f.Add([]byte{}, rpc.Marshal(query{"x", 1}))
	f.Add([]byte{}, rpc.Marshal(mailRequest{"x", 1}))
	f.Add([]byte{}, rpc.Marshal(referral{Space: "x"}))
	f.Add([]byte{}, rpc.Marshal(mergeMessage{"x", 0, 1, splitbrain.Message{Kind: 2, Strength: splitbrain.Strength{Size: 9}}}))
	for k := range port.Kind(6) {
		f.Add(append([]byte(port.AppendHead(nil, k, 1, 2)), 1, 'c', 0), []byte{}) // as a joiner's
		f.Add(append([]byte(port.AppendHead(nil, k, 1, 1)), 1), []byte{1, 1})
	}
	f.Fuzz(func(t *testing.T, head, body []byte) {
		withManagers(t, func(t *testing.T, _ *clustertest.Cluster, a, b *Manager) {
			must(a.Open("x"))
			must(b.Open("x"))
			a.receive(b.net.ID(), head, body)
			_, _ = a.answerQuery(t.Context(), b.net.ID(), decoded[query](body))
			_, _ = a.startMailHolder(t.Context(), b.net.ID(), decoded[mailRequest](body))
			a.receiveReferral(b.net.ID(), decoded[referral](body))
			a.receiveMerge(b.net.ID(), decoded[mergeMessage](body))
			time.Sleep(time.Second) // simulated: all that follows from it happens
			if err := must(a.Open("y")).Close(t.Context()); err != nil {
				t.Error(err)
			}
		})
	})
}
