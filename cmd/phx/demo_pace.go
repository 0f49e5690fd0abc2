package main

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// At full speed, a matrix that fits a laptop would be solved in a moment on a large
// machine, and on a small one a new node would only take its core from another. So
// the demo's nodes are held to a rate at which they all fit the machine.

const (
	// With more equations, copying checkpoints takes too long on a small machine.
	minDemoOrder, maxDemoOrder = 512, 4096
	// Small tiles keep the handlers short, which a move and a checkpoint wait for.
	demoBlock, demoRowClasses = 96, 3
	// demoCPUShare leaves the rest of the machine to checkpoints and a browser.
	demoCPUShare = 0.4
	// demoCopies is the memory that the demo may need, in matrices: the cells, and
	// two copies each of two checkpoints, with as much again to spare.
	demoCopies = 10
	// paceSlack is the time that a node may make up for after a sleep that ran over.
	paceSlack = 20 * time.Millisecond
	// maxRest bounds one sleep, which a move or a Ctrl-C has to wait for.
	maxRest = 500 * time.Millisecond
)

// demoSize is the order of the matrix, and each node's FLOP a second.
type demoSize struct {
	n    int
	rate float64
}

// sizeDemo chooses n unless it is given. speed is one core's FLOP a second.
func sizeDemo(n int, duration time.Duration, speed float64, cpus int, memory int64) demoSize {
	nodeSeconds := demoMeanNodes * duration.Seconds()
	if n == 0 {
		affordable := demoCPUShare * speed * min(1, float64(cpus)/demoPeakNodes) * nodeSeconds
		largest := min(math.Cbrt(1.5*affordable), math.Sqrt(float64(memory)/demoCopies/8), maxDemoOrder)
		n = max(1, int(largest)/minDemoOrder) * minDemoOrder
	}
	return demoSize{n, math.Pow(float64(n), 3) / 1.5 / nodeSeconds}
}

// coreSpeed measures one core's FLOP a second, with a small job on a node of its own.
func coreSpeed(ctx context.Context, t token.Token) (float64, error) {
	node, err := node.Start(ctx, node.Config{Listen: demoListen, Token: t.Secret, Workers: 1, Apps: []cell.App{lu.App}})
	if err != nil {
		return 0, err
	}
	defer node.Close()
	solved, err := lu.Solve(ctx, node, lu.Config{N: 1024})
	if err != nil {
		return 0, err
	}
	return solved.GFLOPS * 1e9, nil
}

// luCell is all that the cells of LU are.
type luCell interface {
	cell.Cell
	cell.Coster
	cell.Prioritizer
	io.Closer
}

// paced returns LU for a node with one worker, which does rate work a second at the
// most. After until it runs at full speed, so that a demo that is late catches up.
func paced(app cell.App, rate float64, until time.Time) cell.App {
	p := &pace{rate: rate, until: until}
	return cell.App{Name: app.Name, Plan: func(params []byte) (cell.Plan, error) {
		plan, err := app.Plan(params)
		newCell := plan.New
		plan.New = func(id vnode.ID) cell.Cell { return pacedCell{newCell(id).(luCell), p} }
		return plan, err
	}}
}

type pace struct {
	rate  float64
	until time.Time
	due   time.Time // when the work so far may be done
}

type pacedCell struct {
	luCell
	pace *pace
}

func (c pacedCell) Handle(ctx cell.Context, msg cell.Message) error {
	p, before := c.pace, c.Cost().Work
	if earliest := time.Now().Add(-paceSlack); p.due.Before(earliest) {
		p.due = earliest
	}
	err := c.luCell.Handle(ctx, msg)
	p.due = p.due.Add(time.Duration((before - c.Cost().Work) / p.rate * float64(time.Second)))
	time.Sleep(min(time.Until(p.due), time.Until(p.until), maxRest))
	return err
}
