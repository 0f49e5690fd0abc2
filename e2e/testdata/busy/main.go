// Busy keeps four cells at work until a file exists.
package main

import (
	"context"
	"flag"
	"os"
	"time"

	"github.com/phx-grid/phx/internal/sim/handlerlog"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const cells = 4

var (
	name = flag.String("name", "", "what the job is called in the log of handlers")
	stop = flag.String("stop", "", "the file")
	mib  = flag.Int64("mib", 0, "the memory that each cell claims to need")
)

type looper struct{ Steps int }

func (l *looper) Handle(ctx cell.Context, msg cell.Message) error {
	defer handlerlog.Begin(*name)()
	time.Sleep(5 * time.Millisecond)
	l.Steps++
	if _, err := os.Stat(*stop); err != nil {
		ctx.Send(msg.To, 0, nil)
	}
	return nil
}

var app = cell.App{Name: "busy", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{
		Rows: 1, Cols: cells,
		New:  func(vnode.ID) cell.Cell { return cell.Auto(&looper{}) },
		Cost: func(vnode.ID) cell.Cost { return cell.Cost{Bytes: *mib << 20, Work: 1} },
	}, nil
}}

func drive(ctx context.Context, job cell.Job) error {
	if err := job.Multicast(ctx, vnode.Range(0, cells), 0, nil); err != nil {
		return err
	}
	return job.Quiet(ctx)
}

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{app}, First: func(ctx context.Context, node *phoenix.Node) error {
		_, err := node.Run(ctx, cell.Spec{App: app, Drive: drive})
		return err
	}})
}
