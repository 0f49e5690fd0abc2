package vnode_test

import (
	"context"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

func TestMatchThatCameOutEmptySelectsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b, leaver := c.three()
		events := c.watch(a)
		c.ok(leaver.Close(c.ctx), b.Assume(c.ctx, vnode.Of(1)), sendNumbers(c.ctx, a, 1, 2), a.Flush(c.ctx))
		var zero, decoded vnode.Set
		c.ok(decoded.UnmarshalBinary(must(zero.MarshalBinary())))
		low, _ := vnode.Of(1).Split(0)
		_, rest := vnode.Of(1).Split(1)
		lowOfZero, restOfZero := zero.Split(1)
		matches := map[string]vnode.Match{"no tags": {Tags: []int{}}}
		for name, none := range map[string]vnode.Set{
			"Range": vnode.Range(5, 5), "Of": vnode.Of(), "decoded": decoded,
			"Intersect": vnode.Of(1).Intersect(vnode.Of(2)), "Subtract": vnode.Of(1).Subtract(vnode.Of(1)),
			"low": low, "rest": rest, "low of zero": lowOfZero, "rest of zero": restOfZero,
			"Union of zero": zero.Union(zero), "Subtract from zero": zero.Subtract(zero),
			"Held": a.Held(), "Held when closed": leaver.Held(),
			"Event.IDs": (<-events).IDs, "Message.Moved": must(b.Recv(c.ctx, 0)).Moved,
		} {
			if !none.Empty() || !none.Equal(zero) {
				t.Errorf("%s is %v", name, none)
			}
			matches["from "+name], matches["to "+name] = vnode.Match{From: none}, vnode.Match{To: none}
		}
		for name, match := range matches {
			if m, ok, err := b.TryRecv(match); ok || err != nil {
				t.Fatalf("%s: received %+v, error %v", name, m, err)
			}
			_, err := b.RecvMatch(c.briefly(), match)
			c.fails(err, context.DeadlineExceeded)
		}
		must(b.RecvMatch(c.ctx, vnode.Match{}))
	})
}
