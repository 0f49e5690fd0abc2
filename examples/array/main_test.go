package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var seeds = flag.Uint64("seeds", 4, "the seeds to try")

// The seed picks the holder that stays, and the round after which the others go.
func TestAllHoldersButOneLeaveAtOnce(t *testing.T) {
	*rounds = 8
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			celltest.Run(t, nil, func(t *testing.T, c *celltest.Cluster) { leaveAtOnce(t, c, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func leaveAtOnce(t *testing.T, c *celltest.Cluster, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	open := func(node *phoenix.Node) *vnode.Space {
		space, err := node.Space("array")
		if err != nil {
			t.Fatal(err)
		}
		return space
	}
	var holders []*phoenix.Node
	for i := range 5 {
		node := c.Join()
		holders = append(holders, node)
		running.Go(func() {
			if err := hold(ctx, node); err != nil && ctx.Err() == nil {
				t.Errorf("%s: %v", node.Name(), err)
			}
		})
		space := open(node)
		clustertest.Eventually(t, "a joiner has its share", func() bool { return space.Held().Len() == size/uint64(i+1) })
	}
	first, stays := c.Join(), holders[1+random.IntN(4)]
	// On the simulated clock, the leaves begin at the same instant as a round.
	delay := time.Duration(random.IntN(5)) * 100 * time.Millisecond
	var leaving sync.WaitGroup
	for _, node := range holders {
		if node != stays {
			leaving.Go(func() { time.Sleep(delay); c.Leave(node) })
		}
	}
	err := client(ctx, first)
	if leaving.Wait(); err != nil {
		t.Fatal(err)
	}
	if err := count(ctx, open(first), *rounds+1); err != nil {
		t.Error(err)
	}
	if last, own := open(stays).Held(), open(first).Held(); last.Len() != size || !own.Empty() {
		t.Errorf("the last holder has %v, and the client %v", last, own)
	}
}
