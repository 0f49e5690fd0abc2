// Package heat solves the heat equation on a square plate, by explicit steps of a
// five-point stencil. It is short, and meant to be copied: heat.go has the
// driver's side, and block.go the cells'.
package heat

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"image"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// App is what a node needs among its apps to work on [Solve].
var App = cell.App{Name: "heat", Plan: plan}

// Config describes a run.
type Config struct {
	// N is the number of points along a side, without the edges.
	N int
	// Steps is the most steps to take.
	Steps int
	// Tolerance ends the run early, once no temperature changes faster than this.
	Tolerance float64
	// Block is the most points along the side of a cell. The default goes by N.
	Block int
	cell.Options
}

// format numbers all that a checkpoint holds: the parameters with the default block,
// the messages, and the cells' state. A change to any of them takes a new number.
const format = 1

// params is what the nodes are told of a Config.
type params struct {
	Format, N, Steps, Block int
	Tolerance               float64
}

// Result is the outcome of a run.
type Result struct {
	// Steps is the number that were taken.
	Steps int
	// Error is the greatest distance from the analytic solution, and Bound the
	// most that the scheme allows.
	Error, Bound float64
	// Digest covers every bit of the temperatures, block by block.
	Digest string
	// Image shows the temperatures from -0.5, which is black, to 1.5.
	Image *image.Gray
	cell.Report
}

// exact is the analytic solution, which gives the edges and the start too: one edge
// is kept warm, and a pattern of hot and cold spots fades.
func exact(x, y, t float64) float64 {
	const pi = math.Pi
	steady := math.Sin(pi*x) * math.Sinh(pi*y) / math.Sinh(pi)
	return steady + 0.5*math.Sin(2*pi*x)*math.Sin(3*pi*y)*math.Exp(-13*pi*pi*t)
}

// ratio is the time step over the square of the spacing. Up to 1/4 is stable.
const ratio = 0.2

func (c Config) spacing() float64 { return 1 / float64(c.N+1) }

func (c Config) timeStep() float64 { return ratio * c.spacing() * c.spacing() }

// side returns the number of cells along a side.
func (c Config) side() int { return 1 + (c.N-1)/cmp.Or(c.Block, max(128, (c.N+31)/32)) }

// area returns the points of a cell, which count from 1.
func (c Config) area(id vnode.ID) image.Rectangle {
	k := c.side()
	row, col := int(id)/k, int(id)%k
	return image.Rect(col*c.N/k, row*c.N/k, (col+1)*c.N/k, (row+1)*c.N/k).Add(image.Pt(1, 1))
}

func (c Config) cells() vnode.Set { return vnode.Range(0, vnode.ID(c.side()*c.side())) }

// Check reports what is wrong with c, if anything is.
func (c Config) Check() error {
	switch {
	case c.N < 1 || c.N > 1<<16:
		return fmt.Errorf("a plate has 1 to 65536 points along a side, not %d", c.N)
	case c.Steps < 0:
		return fmt.Errorf("a run cannot have %d steps", c.Steps)
	case c.Block < 0:
		return fmt.Errorf("a block cannot have %d points along a side", c.Block)
	case !(c.Tolerance >= 0) || math.IsInf(c.Tolerance, 0):
		return fmt.Errorf("the tolerance must be a number, 0 or more, not %v", c.Tolerance)
	}
	return nil
}

func plan(data []byte) (cell.Plan, error) {
	var p params
	if err := json.Unmarshal(data, &p); err != nil {
		return cell.Plan{}, err
	}
	if p.Format != format {
		return cell.Plan{}, fmt.Errorf("the heat job has format %d, and this release has %d", p.Format, format)
	}
	c := Config{N: p.N, Steps: p.Steps, Tolerance: p.Tolerance, Block: p.Block}
	if err := c.Check(); err != nil {
		return cell.Plan{}, err
	}
	return collective.Using(cell.Plan{
		Rows: c.side(), Cols: c.side(), Unit: "updates",
		New:  func(id vnode.ID) cell.Cell { return newBlock(c, id) },
		Cost: func(id vnode.ID) cell.Cost { return newBlock(c, id).Cost() },
	}, fastestChange), nil
}

// Solve runs the job on a cluster, and compares the result with the analytic solution.
func Solve(ctx context.Context, cluster cell.Cluster, c Config) (*Result, error) {
	data, err := json.Marshal(params{format, c.N, c.Steps, c.Block, c.Tolerance})
	if err = cmp.Or(c.Check(), err); err != nil {
		return nil, err
	}
	// The bound is the truncation error, summed over all time by the maximum principle.
	r := &Result{Bound: 12 * c.spacing() * c.spacing()}
	r.Report, err = cluster.Run(ctx, cell.Spec{App: App, Params: data, Options: c.Options,
		Drive: func(ctx context.Context, job cell.Job) error { return r.drive(ctx, job, c) }})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Result) drive(ctx context.Context, job cell.Job, c Config) error {
	if err := job.Multicast(ctx, c.cells(), tagStart, nil); err != nil {
		return err
	}
	r.Image = image.NewGray(image.Rect(0, 0, c.N, c.N))
	sums := make([]byte, sha256.Size*c.cells().Len())
	for range c.cells().Len() {
		msg, err := job.Recv(ctx)
		if err != nil {
			return err
		}
		sum := sha256.Sum256(msg.Data)
		copy(sums[sha256.Size*msg.From:], sum[:])
		r.Steps = msg.Tag
		area, h := c.area(msg.From), c.spacing()
		for i, u := range cell.Unpack[float64](msg.Data) {
			x, y := area.Min.X+i%area.Dx(), area.Min.Y+i/area.Dx()
			r.Error = max(r.Error, math.Abs(u-exact(float64(x)*h, float64(y)*h, float64(r.Steps)*c.timeStep())))
			r.Image.Pix[r.Image.PixOffset(x-1, c.N-y)] = uint8(127.5 * min(max(u+0.5, 0), 2))
		}
	}
	digest := sha256.Sum256(sums)
	r.Digest = hex.EncodeToString(digest[:])
	return nil
}
