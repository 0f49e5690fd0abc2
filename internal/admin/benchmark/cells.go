package benchmark

import (
	"context"
	"fmt"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// rowCells is so many that the two ends of the row lie on different nodes, however
// many workers one of them has.
const rowCells = 1024

// Apps are those that a measurement runs. Every node has them.
var Apps = []cell.App{passer, putter.App()}

// passer passes 8 bytes between the two ends of a row of cells.
var passer = cell.App{Name: "phx-bench", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{Rows: 1, Cols: rowCells, New: func(vnode.ID) cell.Cell { return cell.Auto(&player{}) }}, nil
}}

// player is a cell whose messages count down the passes that are left.
type player struct{ left [1]int64 }

func (p *player) Handle(ctx cell.Context, msg cell.Message) error {
	if p.left[0] = cell.View[int64](msg.Data)[0] - 1; p.left[0] < 0 {
		ctx.Send(cell.Driver, 0, nil)
	} else {
		ctx.Send(rowCells-1-msg.To, 0, cell.Bytes(p.left[:]))
	}
	return nil
}

// RunOn runs a job on this process alone if nodes is 1, and with the server if it is 2.
type RunOn func(ctx context.Context, spec cell.Spec, nodes int) (cell.Report, error)

// cellRoundTrip returns the mean round trip between two cells, in microseconds.
func cellRoundTrip(ctx context.Context, run RunOn, nodes int, d time.Duration) (mean float64, err error) {
	drive := func(ctx context.Context, job cell.Job) error {
		// Short batches warm up, and tell how many round trips the last one needs.
		for trips, last := int64(1), false; ; {
			start := time.Now()
			if err := job.Send(ctx, 0, 0, cell.Pack(2*trips)); err != nil {
				return err
			}
			_, err := job.Recv(ctx)
			took := time.Since(start)
			if mean = micros(took) / float64(trips); last || err != nil {
				return err
			}
			if last = took >= d/warmUpDivisor; last {
				trips = int64(micros(d)/mean) + 1
			} else {
				trips *= 2
			}
		}
	}
	report, err := run(ctx, cell.Spec{App: passer, Drive: drive, Options: cell.Options{MinNodes: nodes, NoBalance: true}}, nodes)
	if err != nil {
		return 0, err
	}
	return mean, checkUsed(report)
}

func checkUsed(report cell.Report) error {
	for _, n := range report.Nodes {
		if n.Tasks == 0 || n.Left || n.Failed {
			return fmt.Errorf("the job's messages did not all pass through %s", n.Name)
		}
	}
	return nil
}
