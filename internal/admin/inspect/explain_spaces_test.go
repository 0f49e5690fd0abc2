package inspect_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
)

func TestSpacesThatHang(t *testing.T) {
	type program = func(context.Context, *vnode.Space)
	recv := func(ctx context.Context, s *vnode.Space) { _, _ = s.Recv(ctx, 1) }
	idle := func(context.Context, *vnode.Space) {}
	send := func(to vnode.ID, tag int) program {
		return func(ctx context.Context, s *vnode.Space) { _ = s.Send(ctx, to, tag, []byte("abc")) }
	}
	for name, c := range map[string]struct {
		a, b  program // which hold the IDs 0 and 1
		cause []string
	}{
		"deadlock":  {recv, recv, []string{"Every process is blocked in Recv"}},
		"own code":  {recv, idle, []string{"own code on b, while it is blocked in Recv on a"}},
		"unheld":    {recv, send(99, 1), []string{"b has 1 message with tag 1 (3 B", "to 99) for IDs that nobody holds"}},
		"wrong tag": {recv, send(0, 2), []string{"a has been blocked in Recv (tag 1)", "does not match: 1 message with tag 2"}},
		"no reader": {idle, func(ctx context.Context, s *vnode.Space) {
			for s.Send(ctx, 0, 4, make([]byte, 1<<20)) == nil {
			}
		}, []string{"b has been blocked in Send (tag 4, from process", "to 0)", "that tag wait on a."}},
		// Each message wakes the Recv, whose age must not begin again.
		"a trickle": {recv, func(ctx context.Context, s *vnode.Space) {
			for tick := time.Tick(200 * time.Millisecond); s.Send(ctx, 0, 2, nil) == nil; <-tick {
			}
		}, []string{"a has been blocked in Recv (tag 1)", "messages with tag 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
				r := newRig(t, net, 1, toy{})
				for id, run := range []program{c.a, c.b} {
					s, err := r.join("ab"[id : id+1]).Space("grid")
					r.check(err)
					r.check(s.Assume(r.over, vnode.Of(vnode.ID(id))))
					r.work.Go(func() { run(r.over, s) })
				}
				r.blames("grid", c.cause...)
			})
		})
	}
}

// Nobody keeps a list of such a space's processes for the asker, so any may be one.
func TestASilentProcessIsNotTakenForADeadlock(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
		r := newRig(t, net, 1, toy{})
		s, err := r.driver.Space("grid")
		r.check(err)
		r.work.Go(func() { _, _ = s.Recv(r.over, 1) })
		r.join("b")
		r.blames("grid", "Every process is blocked in Recv")
		net.Stall("driver", "b")
		c, err := r.client().Inspect(r.over, inspect.Query{Job: "grid"})
		r.check(err)
		if causes := inspect.Explain(c, "grid"); len(causes) == 0 || !strings.Contains(causes[0], "no answer from b") {
			t.Errorf("the causes are %q", causes)
		}
		if causes := inspect.Explain(c, "mistyped"); causes != nil {
			t.Errorf("a space that nobody has opened has the causes %q", causes)
		}
	})
}
