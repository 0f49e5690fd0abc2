package routing_test

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// notes is the heads that a cluster's nodes have got, and the word "dropped" for each call of Dropped.
type notes struct {
	mu    sync.Mutex
	words []string
}

func takeNotes(c *clustertest.Cluster) *notes {
	n := &notes{}
	c.Setup = func(node *clustertest.Node) {
		node.Net.Handle(routing.ChannelSpace, routing.Handler{
			Receive: func(_ peer.ID, head, _ []byte) { n.add(string(head)) },
			Dropped: func(peer.ID) { n.add("dropped") },
		})
	}
	return n
}

func (n *notes) add(word string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.words = append(n.words, word)
}

func (n *notes) expect(t *testing.T, after time.Duration, want ...string) {
	t.Helper()
	time.Sleep(after)
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.words, want) {
		t.Errorf("the nodes have noted %q, want %q", n.words, want)
	}
}

func TestMessagesWaitAWhileForANodeThatHasGone(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		n := takeNotes(c)
		nodes := c.Mesh("a", "b")
		a, b := nodes[0].Net, nodes[1].Net.ID()
		c.Stall("a", "b")
		clustertest.Eventually(t, "a gives b up", func() bool { return a.HasGone(b) })
		a.Send(b, routing.ChannelSpace, []byte("too early"), nil)
		n.expect(t, routing.HoldTime-time.Millisecond)
		n.expect(t, 2*time.Millisecond, "dropped")

		head := []byte("in time")
		a.Send(b, routing.ChannelSpace, head, nil)
		clear(head)
		c.Heal("a", "b")
		n.expect(t, 2*routing.HoldTime, "dropped", "in time")
	})
}

func TestSmallMessagesOvertakeBulkOfAnotherOrder(t *testing.T) {
	for _, relays := range [][]string{nil, {"relay"}} {
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			n := takeNotes(c)
			names := slices.Concat([]string{"a"}, relays, []string{"z"})
			nodes := c.Chain(names...)
			send := func(id uint64, head string, body []byte) {
				nodes[0].Net.SendInOrder(nodes[len(nodes)-1].Net.ID(), routing.ChannelSpace, flow.Order{First: id, Last: id}, []byte(head), body)
			}
			c.Stall("a", names[1])
			send(1, "bulk", bytes.Repeat(noise, 32))
			time.Sleep(time.Millisecond)
			send(1, "behind it", nil)
			send(2, "beside it", nil)
			c.Heal("a", names[1])
			n.expect(t, time.Second, "beside it", "bulk", "behind it")
		})
	}
}

func TestALinkIsReadToItsEndAfterAWriteHasFailed(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		n, busy := &notes{}, make(chan struct{})
		c.Setup = func(node *clustertest.Node) {
			node.Net.Handle(routing.ChannelSpace, routing.Handler{Receive: func(_ peer.ID, head, _ []byte) {
				<-busy
				n.add(string(head))
			}})
		}
		nodes := c.Mesh("killed", "busy")
		for _, word := range []string{"first", "last"} {
			nodes[0].Net.Send(nodes[1].Net.ID(), routing.ChannelSpace, []byte(word), nil)
			synctest.Wait()
		}
		nodes[0].Kill()
		nodes[1].Net.Send(nodes[0].Net.ID(), routing.ChannelSpace, []byte("too late"), nil)
		synctest.Wait()
		close(busy)
		n.expect(t, time.Second, "first", "last")
	})
}
