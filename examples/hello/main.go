// Hello has every process of a job greet the first.
//
//	go run ./examples/hello
//	phx run ./examples/hello --local 3
package main

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

const (
	mailbox  = vnode.ID(0)
	tagHello = 0
)

func main() {
	phoenix.Main(phoenix.Program{First: listen, Others: greet})
}

// greet does not know who will hold the mailbox, and its message waits until somebody does.
func greet(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("hello")
	if err != nil {
		return err
	}
	return space.Send(ctx, mailbox, tagHello, []byte("hello from "+node.Name()))
}

func listen(ctx context.Context, node *phoenix.Node) error {
	space, err := node.Space("hello")
	if err != nil {
		return err
	}
	if err := space.Assume(ctx, vnode.Of(mailbox)); err != nil {
		return err
	}
	if err := greet(ctx, node); err != nil {
		return err
	}
	for range node.Members() {
		msg, err := space.Recv(ctx, tagHello)
		if err != nil {
			return err
		}
		fmt.Println(string(msg.Data))
	}
	return nil
}
