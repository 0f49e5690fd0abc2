package vnode_test

import (
	"sync"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

func TestCloseEndsOnlyItsOwnHandle(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		first, other := c.two()
		second, events := c.open("a"), c.watch(other)
		c.ok(first.Assume(c.ctx, vnode.Range(1, 4)), first.Transfer(c.ctx, vnode.Of(3), other.Self(), 0, make([]byte, credit)))
		c.ok(first.Send(c.ctx, 9, 0, make([]byte, credit)))
		recv := func(s *vnode.Space) <-chan error {
			return c.blocks(func() error {
				_, err := s.Recv(c.ctx, 5)
				return err
			})
		}
		goesOn, watched := recv(second), c.watch(first)
		ending := []<-chan error{
			recv(first),
			c.blocks(func() error { return first.Send(c.ctx, 9, 0, nil) }),
			c.blocks(func() error { return first.Flush(c.ctx) }),
			c.blocks(func() error { return first.Transfer(c.ctx, vnode.Of(2), other.Self(), 0, nil) }),
		}
		c.ok(first.Send(c.ctx, 1, 0, []byte("mail")), first.Close(c.ctx), first.Close(c.ctx))
		for _, result := range ending {
			c.fails(<-result, vnode.ErrClosed)
		}
		if e, open := <-watched; open || c.ctx.Err() != nil {
			t.Fatalf("the watch went on, with %+v", e)
		}
		c.isClosed(first)

		c.holds(second, vnode.Of(1, 2))
		c.receives(second, 1, "mail")
		c.ok(other.Send(c.ctx, 2, 5, nil), <-goesOn, second.Close(c.ctx))
		c.sees(events, vnode.Leaving, "a")
		c.sees(events, vnode.Left, "a")
	})
}

func TestOpenThatRacesWithACloseGivesAWorkingHandle(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.Mesh("a")
		var wg sync.WaitGroup
		for tag := range 4 {
			wg.Go(func() {
				for range 50 {
					s := c.open("a")
					if err := s.Send(c.ctx, s.Self(), tag, nil); err != nil {
						t.Error(err)
					}
					must(s.Recv(c.ctx, tag))
					if err := s.Close(c.ctx); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}
