package cell_test

import (
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

// walker takes random steps, and counts its visits through rows of one array.
type walker struct {
	steps  int
	random *rand.Rand
	visits []int64
	rows   [][]int64
}

func newWalker(id vnode.ID) *walker {
	w := &walker{random: rand.New(rand.NewPCG(uint64(id), 0)), visits: make([]int64, 4)}
	w.rows = [][]int64{w.visits[:2], w.visits[2:]}
	return w
}

func (w *walker) step() (more bool) {
	w.rows[w.random.IntN(2)][w.random.IntN(2)]++
	w.steps++
	return w.steps < 40
}

func (w *walker) Handle(ctx cell.Context, msg cell.Message) error {
	if w.step() {
		ctx.Send(msg.To, 0, nil)
	} else {
		ctx.Send(cell.Driver, 0, cell.Pack(w.visits...))
	}
	return nil
}

func appOf(cells int, create func(vnode.ID) cell.Cell) cell.App {
	return cell.App{Name: "auto", Plan: func([]byte) (cell.Plan, error) { return cell.Plan{Rows: 1, Cols: cells, New: create}, nil }}
}

func TestAutoCarriesACellThroughChurn(t *testing.T) {
	const cells = 8
	app := appOf(cells, func(id vnode.ID) cell.Cell { return cell.Auto(newWalker(id)) })
	celltest.Run(t, []cell.App{app}, func(t *testing.T, c *celltest.Cluster) {
		c.Churn(1)
		report, err := c.Run(t.Context(), cell.Spec{App: app, Drive: func(ctx context.Context, job cell.Job) error {
			if err := job.Multicast(ctx, vnode.Range(0, cells), 0, nil); err != nil {
				return err
			}
			for range cells {
				msg, err := job.Recv(ctx)
				if err != nil {
					return err
				}
				calm := newWalker(msg.From)
				for more := true; more; {
					more = calm.step()
				}
				if string(msg.Data) != string(cell.Pack(calm.visits...)) {
					t.Errorf("cell %d counted %v, want %v", msg.From, cell.Unpack[int64](msg.Data), calm.visits)
				}
			}
			return nil
		}})
		if err != nil || report.Moves == 0 || report.Recoveries == 0 {
			t.Errorf("got %v after %+v", err, report)
		}
	})
}

type stuck struct {
	bucket
	results map[int]chan int
}

func TestAutoRefusesBeforeDriveRuns(t *testing.T) {
	app := appOf(1, func(vnode.ID) cell.Cell { return cell.Auto(&stuck{results: nil}) })
	celltest.Run(t, []cell.App{app}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		_, err := c.Run(t.Context(), cell.Spec{App: app, Drive: func(context.Context, cell.Job) error {
			t.Error("Drive ran")
			return nil
		}})
		if err == nil || !strings.Contains(err.Error(), "cell_test.stuck.results[] cannot travel") {
			t.Errorf("got %v", err)
		}
	})
}

type (
	ranking struct{}
	costing struct{}
)

func (ranking) Priority(cell.Message) int { return 7 }
func (costing) Cost() cell.Cost           { return cell.Cost{Work: 7} }
func (costing) Close() error              { return io.ErrClosedPipe }

func TestAutoHasTheOptionalMethodsOfItsStruct(t *testing.T) {
	type ranked struct {
		bucket
		ranking
	}
	type costed struct {
		bucket
		costing
	}
	type both struct {
		ranked
		costing
	}
	for i, c := range []cell.Cell{cell.Auto(&bucket{}), cell.Auto(&ranked{}), cell.Auto(&costed{}), cell.Auto(&both{})} {
		if p, ok := c.(cell.Prioritizer); ok != (i&1 != 0) || ok && p.Priority(cell.Message{}) != 7 {
			t.Errorf("cell %d has the wrong Priority", i)
		}
		if p, ok := c.(cell.Coster); ok != (i&2 != 0) || ok && p.Cost().Work != 7 || ok != (c.(io.Closer).Close() != nil) {
			t.Errorf("cell %d has the wrong Cost or Close", i)
		}
	}
}
