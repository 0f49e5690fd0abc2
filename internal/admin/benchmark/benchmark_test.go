package benchmark_test

import (
	"context"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/benchmark"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func open(t *testing.T, n *phoenix.Node) *vnode.Space {
	space, err := n.Space("bench")
	must(t, err)
	return space
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPingThatTheServerLeftUnreadIsSweptUp(t *testing.T) {
	celltest.Run(t, nil, func(t *testing.T, c *celltest.Cluster) {
		ctx, bystander := t.Context(), c.Join()
		near, far := open(t, c.Join()), open(t, c.Join())
		must(t, far.Assume(ctx, vnode.Of(0)))
		must(t, near.Send(ctx, 0, 0, make([]byte, 8)))
		go func() {
			time.Sleep(time.Second)
			_ = far.Close(ctx) // the test sees what becomes of the ping
		}()
		if _, err := benchmark.Measure(ctx, near, nil, time.Second); err == nil {
			t.Fatal("a server that never answered was measured")
		}
		must(t, near.Close(ctx))

		later := open(t, bystander)
		must(t, later.Assume(ctx, vnode.Of(0)))
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if m, err := later.Recv(ctx, vnode.AnyTag); err == nil {
			t.Errorf("a message has outlived both processes: %+v", m)
		}
	})
}
