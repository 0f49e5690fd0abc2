package celltest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

const cells, laps = 6, 20

// runner passes a baton round a ring, and adds how often it has had it.
type runner struct {
	had   int64
	fault string
	last  int `cell:"scratch"`
}

func (r *runner) Handle(ctx cell.Context, msg cell.Message) error {
	r.had, r.last = r.had+1, msg.Tag
	if r.fault == "scribbles" {
		msg.Data[0]++
	}
	next := (msg.To + 1) % cells
	if msg.Tag == cells*laps-1 {
		next = cell.Driver
	}
	ctx.Send(next, msg.Tag+1, cell.Pack(cell.Unpack[int64](msg.Data)[0]+r.had))
	return nil
}

func (r *runner) AppendBinary(b []byte) ([]byte, error) { return append(b, cell.Pack(r.had)...), nil }

func (r *runner) UnmarshalBinary(b []byte) error {
	if r.fault != "forgets" {
		r.had = cell.Unpack[int64](b)[0]
	}
	return nil
}

var ring = cell.App{Name: "ring", Plan: func(params []byte) (cell.Plan, error) {
	return cell.Plan{Rows: 1, Cols: cells, New: func(vnode.ID) cell.Cell { return &runner{fault: string(params)} }}, nil
}}

func race(t *testing.T, c cell.Cluster, params string) (sum int64, report cell.Report, err error) {
	report, err = c.Run(t.Context(), cell.Spec{App: ring, Params: []byte(params), Drive: func(ctx context.Context, job cell.Job) error {
		if err := job.Send(ctx, 0, 0, cell.Pack[int64](0)); err != nil {
			return err
		}
		msg, err := job.Recv(ctx)
		if err == nil {
			sum = cell.Unpack[int64](msg.Data)[0]
		}
		return err
	}})
	return sum, report, err
}

func TestChurnMovesAndCrashes(t *testing.T) {
	const want = cells * laps * (laps + 1) / 2
	for seed := range uint64(3) {
		celltest.Run(t, []cell.App{ring}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(seed)
			for job := range 2 {
				sum, report, err := race(t, c, "")
				if err != nil || sum != want || report.Moves == 0 || report.Recoveries == 0 || report.Checkpoints == 0 {
					t.Errorf("seed %d, job %d: the sum is %d, want %d, after %+v: %v", seed, job, sum, want, report, err)
				}
			}
		})
	}
}

func TestFaultsAreNamedWithoutChurn(t *testing.T) {
	celltest.Run(t, []cell.App{ring}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		for fault, want := range map[string]string{
			"forgets":   "cell 0: the cell's encoding loses state: celltest_test.runner.had is 1, and 0 after",
			"scribbles": "cell 0: the data of a message with tag 0 changed",
		} {
			if _, _, err := race(t, c, fault); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

// An event that the last handlers of one job set off may come while the next starts.
func TestAJobUnderChurnWaitsForNoWorkerThatGoes(t *testing.T) {
	celltest.Run(t, []cell.App{ring}, func(t *testing.T, c *celltest.Cluster) {
		doomed := c.Join()
		c.Churn(1)
		app := cell.App{Name: ring.Name, Plan: func(params []byte) (cell.Plan, error) {
			c.Crash(doomed) // only the driver has this plan
			return ring.Plan(params)
		}}
		if _, err := c.Run(t.Context(), cell.Spec{App: app, Drive: func(context.Context, cell.Job) error { return nil }}); err != nil {
			t.Error(err)
		}
	})
}

func TestAJobThatHangsSaysWhy(t *testing.T) {
	celltest.Run(t, []cell.App{ring}, func(t *testing.T, c *celltest.Cluster) {
		hangs := func(minNodes int, want string) {
			t.Helper()
			_, err := c.Run(t.Context(), cell.Spec{App: ring, Options: cell.Options{MinNodes: minNodes}, Drive: func(ctx context.Context, job cell.Job) error {
				_, err := job.Recv(ctx)
				return err
			}})
			if err == nil || !strings.Contains(err.Error(), "hangs") || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		hangs(0, "call Join or Churn")
		c.Join()
		hangs(2, "waits for nodes with workers (1 of 2)")
		hangs(0, "a message that nobody sends")
	})
}
