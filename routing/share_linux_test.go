package routing_test

import (
	"testing"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

func TestALargeClustersLinkMovesToSharedMemoryWhenItIsNeeded(t *testing.T) {
	for name, need := range map[string]func(t *testing.T, s *streams, from, to *routing.Overlay){
		"one message": func(_ *testing.T, s *streams, from, to *routing.Overlay) { s.send(from, to, 1) },
		"a stream":    func(_ *testing.T, s *streams, from, to *routing.Overlay) { s.send(from, to, 2000) },
		"a ping": func(t *testing.T, _ *streams, from, to *routing.Overlay) {
			if path, err := from.Ping(t.Context(), to.ID()); err != nil || len(path.Nodes) != 2 {
				t.Errorf("the ping gives %+v, %v", path, err)
			}
		},
	} {
		for end, who := range []string{"the dialler", "the other end"} {
			t.Run(name+" from "+who, func(t *testing.T) {
				s := newStreams(t)
				seed, _ := loopback(t, routing.Config{}, s.attach)
				for i := range routing.SmallCluster {
					seed.Introduce(link.Contact{ID: peer.ID{1, byte(i)}})
				}
				joiner, m := loopback(t, routing.Config{}, s.attach)
				if err := m.Join(t.Context(), []string{seed.Addr()}); err != nil {
					t.Fatal(err)
				}
				both := func(kind string) bool {
					there, _ := joiner.Route(seed.ID())
					back, _ := seed.Route(joiner.ID())
					return there.Link == kind && back.Link == kind && there.Backbone && back.Backbone
				}
				clustertest.Eventually(t, "the backbone has the link over TCP", func() bool { return both("tcp") })
				ends := []*routing.Overlay{joiner, seed}
				need(t, s, ends[end], ends[1-end])
				clustertest.Eventually(t, "the backbone has the link in shared memory", func() bool { return both("shm") })
				s.finish(ends...)
			})
		}
	}
}
