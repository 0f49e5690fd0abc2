// Phases runs a short job and then a long one, and prints around them. Each step of a cell
// is noted in the file $STEPS, so that a test sees which were done twice.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const cells = 4

var app = cell.App{Name: "phases", Plan: func(params []byte) (cell.Plan, error) {
	steps := cell.Unpack[uint64](params)[0]
	return cell.Plan{Rows: 1, Cols: cells, New: func(id vnode.ID) cell.Cell { return cell.Auto(&counter{ID: uint64(id), Steps: steps}) }}, nil
}}

type counter struct{ ID, Steps, Done, Sum uint64 }

func (c *counter) Handle(ctx cell.Context, _ cell.Message) error {
	if _, err := os.Stat(os.Getenv("PHX_TEST_BRAKE")); err == nil {
		time.Sleep(50 * time.Millisecond)
	}
	if f, err := os.OpenFile(os.Getenv("STEPS"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		fmt.Fprintln(f, c.Steps, c.ID, c.Done)
		f.Close()
	}
	if c.Done, c.Sum = c.Done+1, c.Sum*31+c.ID+c.Done; c.Done < c.Steps {
		ctx.Send(vnode.ID(c.ID), 0, nil)
	} else {
		ctx.Send(cell.Driver, 0, cell.Pack(c.Sum))
	}
	return nil
}

func main() {
	steps := flag.Uint64("steps", 2000, "the steps of each cell in the long job")
	salted := flag.Bool("salted", false, "send input that differs from run to run")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{app}, First: func(ctx context.Context, node *phoenix.Node) error {
		fmt.Println("begin")
		var salt []byte
		if *salted {
			salt = cell.Pack(int64(os.Getpid()))
		}
		for _, steps := range []uint64{2, *steps} {
			var sum uint64
			if _, err := node.Run(ctx, cell.Spec{App: app, Params: cell.Pack(steps), Drive: func(ctx context.Context, job cell.Job) error {
				fmt.Print("the sum of ", steps, " steps is ")
				if err := job.Multicast(ctx, vnode.Range(0, cells), 0, salt); err != nil {
					return err
				}
				for range cells {
					msg, err := job.Recv(ctx)
					if err != nil {
						return err
					}
					sum += cell.Unpack[uint64](msg.Data)[0]
				}
				return nil
			}}); err != nil {
				return err
			}
			fmt.Println(sum)
		}
		return nil
	}})
}
