package routing_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noise = func() []byte {
	b := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// bodyOf is the body of a stream's nth message: mostly small, at times many chunks.
func bodyOf(n uint64) []byte {
	if n%32 == 0 {
		return noise[n%1000:][:200_000]
	}
	return noise[n%1000:][:n%100]
}

// streams sends numbered messages, and checks them where they arrive.
type streams struct {
	t              *testing.T
	mu             sync.Mutex
	sent, received map[[2]peer.ID]uint64
}

func newStreams(t *testing.T) *streams {
	return &streams{t: t, sent: map[[2]peer.ID]uint64{}, received: map[[2]peer.ID]uint64{}}
}

var twoChannels = []routing.Channel{routing.ChannelSpace, routing.ChannelJobs}

func (s *streams) attach(o *routing.Overlay) {
	for _, ch := range twoChannels {
		o.Handle(ch, routing.Handler{Receive: func(from peer.ID, head, body []byte) {
			s.mu.Lock()
			defer s.mu.Unlock()
			key := [2]peer.ID{from, o.ID()}
			n := binary.LittleEndian.Uint64(head)
			if n != s.received[key] || ch != twoChannels[n%2] || !bytes.Equal(body, bodyOf(n)) {
				s.t.Errorf("message %d arrived, damaged or in place of %d", n, s.received[key])
			}
			s.received[key] = n + 1
			clear(body) // it is the handler's own
		}})
	}
}

func (s *streams) send(from, to *routing.Overlay, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]peer.ID{from.ID(), to.ID()}
	for range count {
		n := s.sent[key]
		s.sent[key]++
		from.SendInOrder(to.ID(), twoChannels[n%2], flow.InOrder(0), binary.LittleEndian.AppendUint64(nil, n), bodyOf(n))
	}
}

// finish flushes the senders, after which all must have arrived.
func (s *streams) finish(senders ...*routing.Overlay) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	for _, o := range senders {
		if err := o.Flush(ctx); err != nil {
			s.t.Fatal(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, sent := range s.sent {
		if s.received[key] != sent {
			s.t.Errorf("%d of %d messages arrived", s.received[key], sent)
		}
	}
}

func simulate(t *testing.T, f func(*testing.T, *clustertest.Cluster, *streams)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		s := newStreams(t)
		c.Setup = func(n *clustertest.Node) { s.attach(n.Net) }
		f(t, c, s)
	})
}

func TestStreamsSurviveBrokenLinks(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(_ *testing.T, c *clustertest.Cluster, s *streams) {
				rng := rand.New(rand.NewPCG(seed, 0))
				start := []func(...string) []*clustertest.Node{c.Chain, c.Mesh}[seed%2]
				nodes := start("a", "b", "c", "d")
				pick := func() *clustertest.Node { return nodes[rng.IntN(len(nodes))] }
				for range 20 {
					// The stall lets data pile up on the link before it breaks.
					i := rng.IntN(len(nodes) - 1)
					a, b := nodes[i].Name, nodes[i+1].Name
					c.Stall(a, b)
					for range 4 {
						s.send(pick().Net, pick().Net, rng.IntN(40))
					}
					time.Sleep(time.Duration(rng.IntN(50)) * time.Millisecond)
					c.Break(a, b)
					c.Heal(a, b)
					time.Sleep(time.Duration(rng.IntN(1000)) * time.Millisecond)
				}
				s.finish(nodes[0].Net, nodes[1].Net, nodes[2].Net, nodes[3].Net)
			})
		})
	}
}

func TestAStreamOutlivesItsRelay(t *testing.T) {
	for name, tc := range map[string]struct {
		remove func(*clustertest.Cluster, *clustertest.Node)
		within time.Duration
	}{
		"killed": {func(c *clustertest.Cluster, relay *clustertest.Node) {
			relay.Kill()
			c.Break("relay", "z") // the stall would hide the death from z
		}, time.Second},
		"silent": {func(*clustertest.Cluster, *clustertest.Node) {}, 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
				nodes := c.Chain("a", "b", "relay", "z")
				a, relay, z := nodes[0], nodes[2], nodes[3]
				c.Cut("spare", "a")
				c.Start("spare", z)
				time.Sleep(time.Second)

				c.Stall("relay", "z")
				s.send(a.Net, z.Net, 500)
				time.Sleep(10 * time.Millisecond)
				began := time.Now()
				tc.remove(c, relay)
				s.send(a.Net, z.Net, 100)
				s.finish(a.Net)
				if took := time.Since(began); took > tc.within {
					t.Errorf("it took %v of simulated time, want at most %v", took, tc.within)
				}
			})
		})
	}
}

func TestAStreamOutlivesARelayThatLeaves(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
		nodes := c.Chain("a", "relay", "z")
		c.Start("spare", nodes[0])
		time.Sleep(time.Second)
		s.send(nodes[0].Net, nodes[2].Net, 1000)
		if err := nodes[1].Leave(); err != nil {
			t.Fatal(err)
		}
		s.finish(nodes[0].Net)
	})
}

func TestARingOfFullRelaysStaysBoundedAndDrains(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
		names := []string{"a", "b", "c", "d", "e", "f", "g"}
		for i, a := range names {
			for j, b := range names[:i] {
				if i-j > 1 && i-j < len(names)-1 {
					c.Cut(a, b)
				}
			}
		}
		var ring []*routing.Overlay
		var seed *clustertest.Node
		for _, name := range names {
			seed = c.Start(name, seed)
			seed.Net.RemoveRelayPool()
			ring = append(ring, seed.Net)
		}
		c.Converge()
		time.Sleep(2 * time.Second)

		c.Stall("a", "b")
		for i, o := range ring {
			s.send(o, ring[(i+3)%len(ring)], 1000) // three times a link's credit
		}
		time.Sleep(time.Second)
		if held := ring[0].RelayedBytes(); held < routing.LinkCreditBytes/2 || held > routing.LinkCreditBytes*5/4 {
			t.Errorf("the blocked relay holds %d bytes, want about %d", held, routing.LinkCreditBytes)
		}
		c.Heal("a", "b")
		s.finish(ring...)
		time.Sleep(time.Second)
		for i, o := range ring {
			if debts := o.Debts(); debts != 0 {
				t.Errorf("%s was never refunded %d bytes", names[i], debts)
			}
		}
	})
}

// loopback starts a node on real sockets.
func loopback(t testing.TB, cfg routing.Config, setup func(*routing.Overlay)) (*routing.Overlay, *discovery.Membership) {
	t.Helper()
	cfg.Listen, cfg.Token = "127.0.0.1:0", clustertest.Token
	o, err := routing.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	m, err := discovery.New(o, discovery.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		m.Close()
		o.Close()
	})
	setup(o)
	o.Start()
	return o, m
}

func TestAChainOnRealSockets(t *testing.T) {
	for _, kind := range []string{"shm", "tcp", "quic"} {
		t.Run(kind, func(t *testing.T) {
			if kind == "shm" && runtime.GOOS != "linux" {
				t.Skip("shared memory is for Linux")
			}
			s := newStreams(t)
			var chain []*routing.Overlay
			var members []*discovery.Membership
			for i := range 4 {
				o, m := loopback(t, routing.Config{Links: []string{kind}, Advertise: []string{"127.0.0.1:1"}}, s.attach)
				if i > 0 {
					if err := m.Join(t.Context(), []string{chain[i-1].Addr()}); err != nil {
						t.Fatal(err)
					}
				}
				chain, members = append(chain, o), append(members, m)
			}
			for _, from := range chain {
				for _, to := range chain {
					s.send(from, to, 100)
				}
			}
			s.finish(chain...)
			for hops, link := range []string{"", kind, "relay", "relay"} {
				if got, _ := chain[0].Route(chain[hops].ID()); got.Hops != hops || got.Link != link {
					t.Errorf("the route over %d hops is %+v", hops, got)
				}
			}
			if err := members[3].Leave(t.Context()); err != nil {
				t.Fatal(err)
			}
			chain[3].Close()
			clustertest.Eventually(t, "the goodbye reaches the far end", func() bool { return chain[0].HasLeft(chain[3].ID()) })
		})
	}
}

func TestAsk(t *testing.T) {
	repeat := rpc.Method[[]byte, []byte]{Name: "repeat"}
	for _, kind := range []string{"tcp", "quic"} {
		t.Run(kind, func(t *testing.T) {
			waiting := make(chan struct{})
			o, m := loopback(t, routing.Config{}, func(o *routing.Overlay) {
				repeat.Handle(o.RPC(), func(ctx context.Context, _ peer.ID, request []byte) ([]byte, error) {
					if string(request) == "wait" {
						close(waiting)
						<-ctx.Done()
					}
					return bytes.Repeat(request, 100_000), nil
				})
			})
			ask := func(token, request string) error {
				answer, err := repeat.CallFromOutside([]byte(request), func(data []byte) ([]byte, error) {
					return routing.Ask(t.Context(), link.Config{Token: token, Kinds: []string{kind}}, o.Addr(), data)
				})
				if err == nil && !bytes.Equal(answer, bytes.Repeat([]byte(request), 100_000)) {
					return errors.New("the answer is wrong")
				}
				return err
			}
			if err := ask(clustertest.Token, "now"); err != nil || len(m.Members()) != 1 {
				t.Errorf("Ask: %v, with %d members", err, len(m.Members()))
			}
			if err := ask("other", "now"); !errors.Is(err, routing.ErrToken) {
				t.Errorf("with another token: %v", err)
			}
			last := make(chan error)
			go func() { last <- ask(clustertest.Token, "wait") }()
			<-waiting
			o.Close()
			if err := <-last; err != nil {
				t.Errorf("the answer of a closing node: %v", err)
			}
		})
	}
}

func BenchmarkSend(b *testing.B) {
	for _, size := range []int{64, 12 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var got atomic.Int64
			to, _ := loopback(b, routing.Config{}, func(o *routing.Overlay) {
				o.Handle(routing.ChannelSpace, routing.Handler{Receive: func(_ peer.ID, _, body []byte) { got.Add(int64(len(body))) }})
			})
			from, m := loopback(b, routing.Config{}, func(*routing.Overlay) {})
			if err := m.Join(b.Context(), []string{to.Addr()}); err != nil {
				b.Fatal(err)
			}
			head, body := make([]byte, 24), make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			b.ResetTimer()
			for range b.N {
				from.Send(to.ID(), routing.ChannelSpace, head, body)
			}
			if err := from.Flush(b.Context()); err != nil || got.Load() != int64(b.N*size) {
				b.Fatalf("%d bytes arrived: %v", got.Load(), err)
			}
		})
	}
}
