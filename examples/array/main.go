// Array spreads an array over processes, and keeps it whole as they join and leave.
// Element i is tied to ID i, so the client never knows where an element is.
//
//	phx run ./examples/array --seed ADDRESS -- -rounds 600
//	phx join --seed ADDRESS   # in other terminals, and then Ctrl-C
//
// A crash loses elements, and ends the job. Package cell would recover from it.
package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const size = 1000

const (
	tagAdd   = iota // to an element, which answers with tagValue
	tagValue        // an element's value
)

var rounds = flag.Int64("rounds", 20, "how often to add 1 to every element, ten times a second")

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{First: client, Others: hold})
}

// hold keeps a share of the elements, until its node leaves.
func hold(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("array")
	if err != nil {
		return err
	}
	elements := map[vnode.ID]int64{}
	spread := vnode.Spread{
		IDs:  vnode.Range(0, size),
		Tags: []int{tagAdd},
		Pack: func(ids vnode.Set) (state []byte, _ error) {
			for id := range ids.All() {
				state = cell.AppendPack(state, elements[id])
				delete(elements, id)
			}
			fmt.Printf("gave %d elements\n", ids.Len())
			return state, nil
		},
		Unpack: func(ids vnode.Set, state []byte) error {
			values := cell.Unpack[int64](state)
			for id := range ids.All() {
				if state == nil { // the array is new
					elements[id] = int64(id)
				} else {
					elements[id], values = values[0], values[1:]
				}
			}
			if len(node.Members()) > 1 {
				fmt.Printf("took %d elements\n", ids.Len())
			}
			return nil
		},
	}
	return space.Serve(ctx, spread, func(msg vnode.Message) error {
		elements[msg.To]++
		return space.Send(ctx, msg.From, tagValue, cell.Pack(elements[msg.To]))
	})
}

// client holds no element, unless it has to do without other processes from the start.
func client(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("array")
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(firstCrash(ctx, space)) }()
	if len(node.Members()) == 1 {
		go func() { fail(hold(ctx, node)) }()
	}
	for round := range *rounds {
		if err := count(ctx, space, round+1); err != nil {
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
