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
