package vnode_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
)

// crowd is four processes in real time, which each make many calls at once, for one ID each.
type crowd struct {
	tb     testing.TB
	ctx    context.Context
	spaces []*vnode.Space
	calls  int
	stride int // 1 for adjacent IDs
}

func newCrowd(tb testing.TB, calls, stride int) *crowd {
	ctx, cancel := context.WithTimeout(tb.Context(), 3*time.Minute)
	tb.Cleanup(cancel)
	c, nodes := &crowd{tb: tb, ctx: ctx, calls: calls, stride: stride}, clustertest.New(tb)
	var hosts []*space.Manager
	nodes.Setup = func(n *clustertest.Node) {
		host := space.NewManager(n.Net, n.Members, n.Logger)
		hosts = append(hosts, host)
		tb.Cleanup(host.Close)
	}
	nodes.Mesh(strings.Split("abcd", "")...)
	for _, host := range hosts {
		c.spaces = append(c.spaces, (*vnode.Space)(must(host.Open("test"))))
	}
	return c
}

// id returns the nth of the IDs that process i starts with. They are shuffled.
func (c *crowd) id(i, n int) vnode.ID { return vnode.ID((i*c.calls + n*7919%c.calls) * c.stride) }

// each makes a call for every ID at once. Those for the IDs of process i are made in process i+shift.
func (c *crowd) each(shift int, call func(s, next *vnode.Space, id vnode.ID) error) {
	var wg sync.WaitGroup
	var once sync.Once
	for n := range c.calls {
		for i := range c.spaces {
			wg.Go(func() {
				if err := call(c.spaces[(i+shift)%len(c.spaces)], c.spaces[(i+shift+1)%len(c.spaces)], c.id(i, n)); err != nil {
					once.Do(func() { c.tb.Errorf("ID %d: %v", c.id(i, n), err) })
				}
			})
		}
	}
	if wg.Wait(); c.tb.Failed() {
		c.tb.FailNow()
	}
}

func (c *crowd) assume(shift int) {
	c.each(shift, func(s, _ *vnode.Space, id vnode.ID) error { return s.Assume(c.ctx, vnode.Of(id)) })
}

func (c *crowd) release(shift int) {
	c.each(shift, func(s, _ *vnode.Space, id vnode.ID) error { return s.Release(c.ctx, vnode.Of(id)) })
}

// transfer moves each ID to the next process, with a state that starts with the ID.
func (c *crowd) transfer(size int) {
	c.each(0, func(s, next *vnode.Space, id vnode.ID) error {
		state := make([]byte, size)
		binary.LittleEndian.PutUint32(state, uint32(id))
		return s.Transfer(c.ctx, vnode.Of(id), next.Self(), tagState, state)
	})
}

// read starts a reader in each process, which must get the states of just the IDs that it ends up with.
func (c *crowd) read() (wait func()) {
	var wg sync.WaitGroup
	got := make([][]vnode.ID, len(c.spaces))
	for i, s := range c.spaces {
		wg.Go(func() {
			for range c.calls {
				m, err := s.Recv(c.ctx, tagState)
				if err != nil || !m.Moved.Equal(vnode.Of(vnode.ID(binary.LittleEndian.Uint32(m.Data)))) {
					c.tb.Errorf("the state of %v is %.4x, error %v", m.Moved, m.Data, err)
					return
				}
				got[i] = slices.AppendSeq(got[i], m.Moved.All())
			}
		})
	}
	return func() {
		wg.Wait()
		for i, s := range c.spaces {
			if ids := vnode.Of(got[i]...); ids.Len() != uint64(c.calls) || !ids.Equal(s.Held()) {
				c.tb.Errorf("process %d got the states of %v, and holds %v", i, ids, s.Held())
			}
		}
	}
}

// crowdLoads each start with every process holding its IDs.
var crowdLoads = []struct {
	name string
	run  func(*crowd)
}{
	{"release and assume", func(c *crowd) {
		c.release(0)
		c.assume(1)
	}},
	{"transfer and read at once", func(c *crowd) {
		defer c.read()()
		c.transfer(4)
	}},
	{"transfer and read late", func(c *crowd) {
		c.transfer(4)
		c.read()()
	}},
	{"transfer beyond the credit", func(c *crowd) { // most offers wait until the taker has read others
		defer c.read()()
		c.transfer(4 * credit / c.calls)
	}},
	{"assume IDs with stored states", func(c *crowd) {
		c.transfer(4)
		c.release(1)
		defer c.read()()
		c.assume(2)
	}},
}

// With costs that grow with the number of calls under way, the large crowd outlasts its
// context. Without them it takes a few seconds.
func TestThousandsOfCallsAtOnce(t *testing.T) {
	for _, load := range crowdLoads {
		t.Run(load.name, func(t *testing.T) {
			calls := 200
			if load.name == "assume IDs with stored states" { // which makes each kind of call
				calls = 8000
			}
			c := newCrowd(t, calls, 2)
			c.assume(0)
			load.run(c)
		})
	}
}

func BenchmarkCallsAtOnce(b *testing.B) {
	for _, load := range crowdLoads {
		for _, stride := range []int{1, 2} {
			for _, calls := range []int{1000, 8000, 32000} {
				b.Run(fmt.Sprintf("%s/stride=%d/calls=%d", load.name, stride, calls), func(b *testing.B) {
					for range b.N {
						b.StopTimer()
						c := newCrowd(b, calls, stride)
						c.assume(0)
						b.StartTimer()
						load.run(c)
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*4*calls), "ns/ID")
				})
			}
		}
	}
}
