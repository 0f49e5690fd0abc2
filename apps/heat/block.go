package heat

import (
	"bytes"
	"encoding/gob"
	"image"
	"math"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

const (
	tagStart  = iota
	tagChange // the fastest change on the whole plate
	tagBorder // plus 4 if the step is odd, plus the side at which it arrives
)

var fastestChange = collective.MaxOf[float64](tagChange)

// checkEvery is the number of steps between tests for convergence. A test's result
// is used only at the next, so no cell waits for it, and all end at the same step.
const checkEvery = 100

// block is a cell: a rectangle of the plate, within a frame of its neighbours' points.
type block struct {
	cfg   Config
	id    vnode.ID
	w, h  int       // without the frame
	spare []float64 `cell:"scratch"` // where a step puts its result
	state
}

// state is all that changes, and so all that has to travel when the cell moves.
type state struct {
	Running bool
	Step    int
	U       []float64
	// Borders has what the neighbours have sent, for even and for odd steps. Two are
	// enough, as a neighbour needs this block's border before it gets further ahead.
	Borders [2][4][]float64
	// Changes has the results of the tests that have not been used.
	Changes []float64
}

func newBlock(c Config, id vnode.ID) *block {
	return &block{cfg: c, id: id, w: c.area(id).Dx(), h: c.area(id).Dy()}
}

func (b *block) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagStart:
		b.start()
		b.sendBorders(ctx)
	case tagChange:
		b.Changes = append(b.Changes, fastestChange.Result(msg)[0])
	default:
		b.Borders[(msg.Tag-tagBorder)/4][(msg.Tag-tagBorder)%4] = cell.Unpack[float64](msg.Data)
	}
	for b.ready() {
		if b.Step == b.cfg.Steps || b.converged() {
			b.finish(ctx)
			break
		}
		b.step()
		b.sendBorders(ctx)
	}
	return nil
}

func (b *block) start() {
	corner, h := b.cfg.area(b.id).Min, b.cfg.spacing()
	b.Running, b.U = true, make([]float64, (b.w+2)*(b.h+2))
	for i := range b.U {
		b.U[i] = exact(float64(corner.X-1+i%(b.w+2))*h, float64(corner.Y-1+i/(b.w+2))*h, 0)
	}
}

// resultDue reports whether this step uses the result of the last test.
func (b *block) resultDue() bool { return b.Step%checkEvery == 0 && b.Step > checkEvery }

func (b *block) ready() bool {
	missing := func(border []float64) bool { return border == nil }
	return b.Running && !slices.ContainsFunc(b.Borders[b.Step%2][:], missing) && (!b.resultDue() || len(b.Changes) > 0)
}

func (b *block) converged() bool {
	if !b.resultDue() {
		return false
	}
	change := b.Changes[0]
	b.Changes = b.Changes[1:]
	return change/b.cfg.timeStep() < b.cfg.Tolerance
}

// line returns the first index in U, the stride and the number of the points along
// a side. Depth 0 is the frame. Sides 0 and 1 face each other, as do 2 and 3.
func (b *block) line(side, depth int) (start, stride, n int) {
	across := b.w + 2
	if side < 2 {
		return across + [2]int{depth, b.w + 1 - depth}[side], across, b.h
	}
	return across*[2]int{depth, b.h + 1 - depth}[side-2] + 1, 1, b.w
}

func (b *block) step() {
	for side, border := range b.Borders[b.Step%2] {
		start, stride, _ := b.line(side, 0)
		for i, u := range border {
			b.U[start+i*stride] = u
		}
	}
	b.Borders[b.Step%2] = [4][]float64{}
	if b.spare == nil {
		b.spare = slices.Clone(b.U)
	}
	for y, across := 1, b.w+2; y <= b.h; y++ {
		below, row, above := b.U[(y-1)*across:][:across], b.U[y*across:][:across], b.U[(y+1)*across:][:across]
		next := b.spare[y*across:][:across]
		for x := 1; x < across-1; x++ {
			// The conversions forbid fused multiply-adds, which only some processors have.
			next[x] = float64((1-4*ratio)*row[x]) + float64(ratio*(row[x-1]+row[x+1]+below[x]+above[x]))
		}
	}
	b.U, b.spare, b.Step = b.spare, b.U, b.Step+1
}

// sendBorders sends the neighbours their borders, and now and then begins a convergence test.
func (b *block) sendBorders(ctx cell.Context) {
	k := b.cfg.side()
	for side, way := range [4]image.Point{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
		at := image.Pt(int(b.id)%k, int(b.id)/k).Add(way)
		to, arrival, depth := vnode.ID(at.Y*k+at.X), side^1, 1
		if !at.In(image.Rect(0, 0, k, k)) {
			to, arrival, depth = b.id, side, 0 // the plate's edge stays as it is
		}
		start, stride, n := b.line(side, depth)
		border := make([]float64, n)
		for i := range border {
			border[i] = b.U[start+i*stride]
		}
		cell.Give(ctx, to, tagBorder+4*(b.Step%2)+arrival, cell.Pack(border...))
	}
	if b.Step%checkEvery == 0 && b.Step > 0 {
		change, before := 0.0, b.inside(b.spare)
		for i, u := range b.inside(b.U) {
			change = max(change, math.Abs(u-before[i]))
		}
		fastestChange.AllReduce(ctx, b.cfg.cells(), change)
	}
}

// inside returns the points without the frame.
func (b *block) inside(u []float64) []float64 {
	points := make([]float64, 0, b.w*b.h)
	for y := 1; y <= b.h; y++ {
		points = append(points, u[y*(b.w+2)+1:][:b.w]...)
	}
	return points
}

// finish sends the driver the block's points, with the step as the tag.
func (b *block) finish(ctx cell.Context) {
	cell.Give(ctx, cell.Driver, b.Step, cell.Pack(b.inside(b.U)...))
	b.state, b.spare = state{Step: b.cfg.Steps}, nil
}

func (b *block) Cost() cell.Cost {
	return cell.Cost{Bytes: 16 * int64(b.w+2) * int64(b.h+2), Work: float64(b.w*b.h) * float64(b.cfg.Steps-b.Step)}
}

func (b *block) AppendBinary(data []byte) ([]byte, error) {
	buf := bytes.NewBuffer(data)
	err := gob.NewEncoder(buf).Encode(b.state)
	return buf.Bytes(), err
}

func (b *block) UnmarshalBinary(data []byte) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(&b.state)
}
