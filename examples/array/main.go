// Array splits an array among processes by hand, and keeps it whole as they join
// and leave. Element i is tied to ID i, so the client in this file never knows
// where an element is. The elements move in part.go.
//
//	phx run ./examples/array -- -rounds 600
//	phx join --seed ADDRESS   # in other terminals, and then Ctrl-C
//
// A crash loses elements, and ends the job. Package cell would recover from it.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const size = 1000

var rounds = flag.Int64("rounds", 20, "how often to add 1 to every element, ten times a second")

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{First: first, Others: other})
}

// first begins with the whole array, and is its client too.
func first(ctx context.Context, node *phoenix.Node) error {
	p, err := open(node)
	if err != nil {
		return err
	}
	if err := p.space.Assume(ctx, vnode.Range(0, size).Union(vnode.Of(home))); err != nil {
		return err
	}
	for id := range vnode.ID(size) {
		p.elements[id] = int64(id)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(p.serve(ctx)) }()
	go func() { fail(firstCrash(ctx, p.space)) }()
	for round := range *rounds {
		if err := count(ctx, p.space, round+1); err != nil {
			fail(err)
			return context.Cause(ctx)
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// count adds 1 to every element, and checks the sum of their answers.
func count(ctx context.Context, space *vnode.Space, round int64) error {
	if err := space.Multicast(ctx, vnode.Range(0, size), tagAdd, nil); err != nil {
		return err
	}
	var sum int64
	for range size {
		msg, err := space.Recv(ctx, tagValue)
		if err != nil {
			return err
		}
		sum += cell.Unpack[int64](msg.Data)[0]
	}
	if want := size*(size-1)/2 + size*round; sum != want {
		return fmt.Errorf("round %d: the sum is %d, and should be %d", round, sum, want)
	}
	fmt.Printf("round %d: the sum is %d\n", round, sum)
	return nil
}

func firstCrash(ctx context.Context, space *vnode.Space) error {
	for event, err := range space.Watch(ctx) {
		if err != nil {
			return err
		}
		if event.Kind == vnode.Failed {
			return fmt.Errorf("%s has crashed, with the elements %v", event.Process.Name, event.IDs)
		}
	}
	return nil
}

// other takes a part of the array, and hands it back when its node leaves. A leave
// waits for those who watch the space.
func other(ctx context.Context, node *phoenix.Node) error {
	p, err := open(node)
	if err != nil {
		return err
	}
	serving, ctx := errgroup.WithContext(ctx)
	for event, err := range p.space.Watch(ctx) {
		switch {
		case err != nil: // the loop ends, and so does serving
		case event.Kind == vnode.Snapshot:
			serving.Go(func() error { return p.join(ctx) })
		case event.Kind == vnode.Leaving && event.Process.Self == p.space.Self():
			serving.Go(func() error { return p.space.Send(ctx, p.space.Self(), tagLeave, nil) })
			return serving.Wait()
		}
	}
	return serving.Wait()
}
