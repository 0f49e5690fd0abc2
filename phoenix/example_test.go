package phoenix_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Two nodes, which would usually be two machines, share a space. The message is
// sent to an ID before anybody holds it.
func Example() {
	ctx := context.Background()
	a := must(phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "secret"}))
	defer a.Close()
	b := must(phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "secret", Seeds: []string{a.Addr()}}))
	defer b.Close()

	const greeting = 1 // a tag
	if err := must(a.Space("demo")).Send(ctx, 42, greeting, []byte("hello")); err != nil {
		panic(err)
	}

	space := must(b.Space("demo"))
	if err := space.Assume(ctx, vnode.Range(0, 100)); err != nil {
		panic(err)
	}
	msg := must(space.Recv(ctx, greeting))
	fmt.Printf("%s to %d\n", msg.Data, msg.To)
	// Output: hello to 42
}

// One node sees another join and leave.
func ExampleNode_Watch() {
	ctx := context.Background()
	a := must(phoenix.Start(ctx, phoenix.Config{Name: "a", Listen: "127.0.0.1:0", Token: "secret"}))
	defer a.Close()
	b := must(phoenix.Start(ctx, phoenix.Config{Name: "b", Listen: "127.0.0.1:0", Token: "secret", Seeds: []string{a.Addr()}}))
	defer b.Close()

	for m := range a.Watch(ctx) {
		switch {
		case m.Name != "b":
		case m.State == phoenix.Alive:
			fmt.Println("b is a member")
			if err := b.Leave(ctx); err != nil {
				panic(err)
			}
		case m.State == phoenix.Left:
			fmt.Println("b has left")
			return
		}
	}
	// Output:
	// b is a member
	// b has left
}

// This is the whole main function of a program for `phx run`. Main exits, so go test
// only compiles it.
func ExampleMain() {
	phoenix.Main(phoenix.Program{
		First: func(_ context.Context, node *phoenix.Node) error {
			_, err := fmt.Println("the job has", len(node.Members()), "processes")
			return err
		},
	})
}
