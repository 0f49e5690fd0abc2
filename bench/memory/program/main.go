// Program has the jobs of bench/memory. Its cells state their sizes truly.
//
//	phx run ./bench/memory/program --memory 400M -- -cells 84 -bytes 4194304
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

var (
	cells    = flag.Int("cells", 1, "cells in the job")
	size     = flag.Int("bytes", 0, "bytes in each cell")
	allToAll = flag.Bool("all-to-all", false, "each cell sends every cell a message in each round")
	duration = flag.Duration("for", 0, "how long to begin new rounds")
)

// garbageBytes is the message that a cell with data sends its neighbour in each round.
const garbageBytes = 64 << 10

var app = cell.App{Name: "memory", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{
		Rows: 1, Cols: *cells,
		New:  func(vnode.ID) cell.Cell { return cell.Auto(&block{data: make([]byte, *size)}) },
		Cost: func(vnode.ID) cell.Cost { return cell.Cost{Bytes: int64(*size), Work: 1} },
	}, nil
}}

type block struct{ data []byte }

func (b *block) Handle(ctx cell.Context, msg cell.Message) error {
	if msg.From != cell.Driver {
		return nil
	}
	for i := 0; i < len(b.data); i += 512 {
		b.data[i]++
	}
	if len(b.data) > 0 {
		ctx.Send((msg.To+1)%vnode.ID(*cells), 0, b.data[:min(len(b.data), garbageBytes)])
	}
	for id := 0; *allToAll && id < *cells; id++ {
		ctx.Send(vnode.ID(id), 0, cell.Pack(msg.To))
	}
	return nil
}

func drive(ctx context.Context, job cell.Job) error {
	for round, start := 1, time.Now(); round == 1 || time.Since(start) < *duration; round++ {
		if err := job.Multicast(ctx, vnode.Range(0, vnode.ID(*cells)), 0, nil); err != nil {
			return err
		}
		if err := job.Quiet(ctx); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{app}, First: func(ctx context.Context, node *phoenix.Node) error {
		saved := false
		report, err := node.Run(ctx, cell.Spec{App: app, Drive: drive, Options: cell.Options{OnProgress: func(p cell.Progress) {
			if p.Checkpoints > 0 && !saved {
				saved = true
				fmt.Fprintln(os.Stderr, "has a checkpoint")
			}
		}}})
		fmt.Fprintf(os.Stderr, "%d checkpoints, %d recoveries\n", report.Checkpoints, report.Recoveries)
		return err
	}})
}
