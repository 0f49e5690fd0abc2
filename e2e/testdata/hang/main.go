// Hang never ends: its first process waits for another tag than the others send.
package main

import (
	"context"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

func main() { phoenix.Main(phoenix.Program{First: awaitInVain, Others: greet}) }

func awaitInVain(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("talk")
	if err == nil {
		err = space.Assume(ctx, vnode.Of(0))
	}
	if err == nil {
		_, err = space.Recv(ctx, 1)
	}
	return err
}

func greet(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("talk")
	if err != nil {
		return err
	}
	return space.Send(ctx, 0, 2, []byte("hello"))
}
