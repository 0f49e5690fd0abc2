package demo

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// At full speed, a matrix that fits a laptop would be solved in a moment on a large
// machine, and on a small one a new node would only take its core from another. So
// the demo's nodes are held to a rate at which they all fit the machine.

const (
	// MinOrder gives every node cells. Beyond maxOrder, copying checkpoints takes too long on a small machine.
	MinOrder, maxOrder = 512, 4096
	// Small tiles keep the handlers short, which a move and a checkpoint wait for.
	block, rowClasses = 96, 3
	// cpuShare leaves the rest of the machine to checkpoints and a browser.
	cpuShare = 0.4
	// matrixCopies is the memory that the demo may need, in matrices: the cells, and
	// two copies each of two checkpoints, with as much again to spare.
	matrixCopies = 10
	// paceSlack is the time that a node may make up for after a sleep that ran over.
	paceSlack = 20 * time.Millisecond
	// maxRest bounds one sleep, which a move or a Ctrl-C has to wait for.
	maxRest = 500 * time.Millisecond
)

// Size is the order of the matrix, and each node's FLOP a second.
type Size struct {
	N    int
	Rate float64
}

// sizeFor chooses n unless it is given. speed is one core's FLOP a second.
func sizeFor(n int, duration time.Duration, speed float64, cpus int, memory int64) Size {
	nodeSeconds := meanNodes * duration.Seconds()
	if n == 0 {
		affordable := cpuShare * speed * min(1, float64(cpus)/peakNodes) * nodeSeconds
		largest := min(math.Cbrt(1.5*affordable), math.Sqrt(float64(memory)/matrixCopies/8), maxOrder)
		n = max(1, int(largest)/MinOrder) * MinOrder
	}
	return Size{n, math.Pow(float64(n), 3) / 1.5 / nodeSeconds}
}

// Measure returns the size that takes about so long on this machine, which it times with
// a small job on one core. n is the order of the matrix, or 0 to have it chosen.
func Measure(ctx context.Context, n int, duration time.Duration) (Size, error) {
	one, err := node.Start(ctx, node.Config{Listen: "127.0.0.1:0", Token: token.New(), Workers: 1, Apps: []cell.App{lu.App}})
	if err != nil {
		return Size{}, err
	}
	defer one.Close()
	solved, err := lu.Solve(ctx, one, lu.Config{N: 1024})
	if err != nil {
		return Size{}, err
	}
	return sizeFor(n, duration, solved.GFLOPS*1e9, machine.CPUs(), machine.Memory()), nil
}

// Paced returns LU for a node with one worker, which does rate work a second at the
// most. After span it runs at full speed, so that a demo that is late catches up.
func Paced(rate float64, span time.Duration) cell.App {
	until := time.Now().Add(span)
	var due time.Time // when the work so far may be done
	return Slowed(lu.App, func(began time.Time, work float64) time.Duration {
		if earliest := began.Add(-paceSlack); due.Before(earliest) {
			due = earliest
		}
		due = due.Add(time.Duration(work / rate * float64(time.Second)))
		return min(time.Until(due), time.Until(until), maxRest)
	})
}

// Rest returns how long to sleep after a handler that began then, and did so much work.
type Rest func(began time.Time, work float64) time.Duration

// Slowed returns an app whose handlers rest. Its cells must have a cost and
// a Close, as those of LU and heat do.
func Slowed(app cell.App, rest Rest) cell.App {
	plan := app.Plan
	app.Plan = func(params []byte) (cell.Plan, error) {
		p, err := plan(params)
		newCell := p.New
		p.New = func(id vnode.ID) cell.Cell { return slowCell{newCell(id).(fullCell), rest} }
		return p, err
	}
	return app
}

type fullCell interface {
	cell.Cell
	cell.Coster
	io.Closer
}

type slowCell struct {
	fullCell
	rest Rest
}

func (c slowCell) Priority(msg cell.Message) int {
	if p, ok := c.fullCell.(cell.Prioritizer); ok {
		return p.Priority(msg)
	}
	return 0
}

func (c slowCell) Handle(ctx cell.Context, msg cell.Message) error {
	began, before := time.Now(), c.Cost().Work
	err := c.fullCell.Handle(ctx, msg)
	time.Sleep(c.rest(began, before-c.Cost().Work))
	return err
}
