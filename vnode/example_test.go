package vnode_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

// start runs a node on this machine, and opens its process of a space.
func start(name string, seeds ...string) (*phoenix.Node, *vnode.Space) {
	node := must(phoenix.Start(context.Background(), phoenix.Config{
		Name: name, Listen: "127.0.0.1:0", Token: "secret", Seeds: seeds,
	}))
	return node, must(node.Space("demo"))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleSet() {
	ids := vnode.Range(0, 1<<40).Subtract(vnode.Of(2))
	low, rest := ids.Split(4)
	fmt.Println(low, rest)
	// Output: {[0,2), [3,5)} {[5,1099511627776)}
}

// An ID moves with its state, and its unread messages follow.
func ExampleSpace_Transfer() {
	ctx := context.Background()
	nodeA, a := start("a")
	defer nodeA.Close()
	nodeB, b := start("b", nodeA.Addr())
	defer nodeB.Close()

	const tagState, tagWork = 0, 1
	check(a.Assume(ctx, vnode.Range(0, 8)))
	check(a.Send(ctx, 5, tagWork, []byte("work")))
	check(a.Transfer(ctx, vnode.Range(4, 8), b.Self(), tagState, []byte("state")))

	msg := must(b.Recv(ctx, vnode.AnyTag))
	fmt.Printf("%s of %v\n", msg.Data, msg.Moved)
	msg = must(b.Recv(ctx, vnode.AnyTag))
	fmt.Printf("%s for %d\n", msg.Data, msg.To)
	// Output:
	// state of {[4,8)}
	// work for 5
}

// Two ranks share a process, and each receives only what is its own.
func ExampleSpace_RecvMatch() {
	ctx := context.Background()
	node, space := start("a")
	defer node.Close()

	check(space.Assume(ctx, vnode.Of(0, 1)))
	check(space.SendAs(ctx, 0, 1, 0, []byte("ping")))
	check(space.SendAs(ctx, 1, 0, 0, []byte("pong")))

	msg := must(space.RecvMatch(ctx, vnode.Match{To: vnode.Of(0)}))
	fmt.Printf("%s from %d\n", msg.Data, msg.From)
	// Output: pong from 1
}

// A process hands its IDs over when its node leaves.
func ExampleSpace_Watch() {
	ctx := context.Background()
	nodeA, a := start("a")
	defer nodeA.Close()
	nodeB, b := start("b", nodeA.Addr())
	defer nodeB.Close()
	check(a.Assume(ctx, vnode.Range(0, 8)))

	left := make(chan error)
	for event, err := range a.Watch(ctx) {
		switch {
		case err != nil: // the space is closed, and the loop ends
		case event.Kind == vnode.Snapshot:
			go func() { left <- nodeA.Leave(ctx) }() // as on SIGTERM
		case event.Kind == vnode.Leaving && event.Process.Self == a.Self():
			check(a.Transfer(ctx, a.Held(), b.Self(), 0, []byte("state")))
		}
	}
	check(<-left)
	fmt.Println(b.Held())
	// Output: {[0,8)}
}

// A counter for each of eight IDs outlives the node that has counted.
func ExampleSpace_Serve() {
	ctx := context.Background()
	serve := func(space *vnode.Space) error {
		counts := map[vnode.ID]byte{}
		return space.Serve(ctx, vnode.Spread{
			IDs: vnode.Range(0, 8),
			Pack: func(ids vnode.Set) (state []byte, _ error) {
				for id := range ids.All() {
					state = append(state, counts[id])
					delete(counts, id)
				}
				return state, nil
			},
			Unpack: func(ids vnode.Set, state []byte) error {
				for id := range ids.All() {
					if state != nil { // new IDs start at 0
						counts[id], state = state[0], state[1:]
					}
				}
				return nil
			},
		}, func(msg vnode.Message) error {
			counts[msg.To]++
			return space.Send(ctx, msg.From, 0, []byte{counts[msg.To]})
		})
	}

	clientNode, client := start("client")
	defer clientNode.Close()
	for _, name := range []string{"a", "b"} {
		node, space := start(name, clientNode.Addr())
		served := make(chan error)
		go func() { served <- serve(space) }()

		check(client.Send(ctx, 5, 0, nil))
		fmt.Println(name, "counts", must(client.Recv(ctx, 0)).Data[0])

		check(node.Leave(ctx))
		check(<-served)
	}
	// Output:
	// a counts 1
	// b counts 2
}
