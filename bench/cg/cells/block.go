package main

import (
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// The first four tags are the edges of p, named by the side on which they arrive.
const (
	tagNorth = iota
	tagSouth
	tagWest
	tagEast
	tagStart
	tagRR
	tagPQ
	tagSum
)

var (
	sumRR = collective.SumOf[float64](tagRR)
	sumPQ = collective.SumOf[float64](tagPQ)
	sumX  = collective.SumOf[float64](tagSum)
)

// block is m × m points of the grid. Its p has a border for the neighbours' edges.
type block struct {
	m, row, col int
	x, r, q, p  []float64
	rr          float64
	iteration   int
	// missing counts the edges that have yet to come. It is negative while some are early.
	missing int

	all   vnode.Set `cell:"scratch"`
	links []link    `cell:"scratch"`
	edge  []float64 `cell:"scratch"`
}

// link is a neighbour, and the tag of the edges that go there.
type link struct {
	to  vnode.ID
	tag int
}

func newBlock(id vnode.ID) *block {
	m, last, width := *n / *side, *side-1, vnode.ID(*side)
	b := &block{m: m, row: int(id / width), col: int(id % width), all: allCells(), edge: make([]float64, m)}
	b.x, b.r, b.q, b.p = make([]float64, m*m), make([]float64, m*m), make([]float64, m*m), make([]float64, (m+2)*(m+2))
	for tag, to := range []vnode.ID{tagNorth: id + width, tagSouth: id - width, tagWest: id + 1, tagEast: id - 1} {
		if []bool{b.row < last, b.row > 0, b.col < last, b.col > 0}[tag] {
			b.links = append(b.links, link{to, tag})
		}
	}
	return b
}

func (b *block) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagStart:
		sumRR.AllReduce(ctx, b.all, b.reset())
	case tagRR:
		rr := sumRR.Value(msg)
		if b.iteration == *iterations {
			sumX.Reduce(ctx, b.all, 0, sum(b.x))
			break
		}
		b.newDirection(rr / b.rr)
		b.rr = rr
		for _, l := range b.links {
			at, _, step := b.line(l.tag)
			for i := range b.edge {
				b.edge[i] = b.p[at+i*step]
			}
			ctx.Send(l.to, l.tag, cell.Bytes(b.edge))
		}
		b.await(ctx, len(b.links))
	case tagNorth, tagSouth, tagWest, tagEast:
		_, at, step := b.line(msg.Tag)
		for i, v := range cell.View[float64](msg.Data) {
			b.p[at+i*step] = v
		}
		b.await(ctx, -1)
	case tagPQ:
		b.iteration++
		sumRR.AllReduce(ctx, b.all, b.advance(b.rr/sumPQ.Value(msg)))
	case tagSum:
		ctx.Send(cell.Driver, 0, msg.Data)
	}
	return nil
}

// await applies the operator once the block has its own p and all of the border.
func (b *block) await(ctx cell.Context, edges int) {
	if b.missing += edges; b.missing == 0 {
		sumPQ.AllReduce(ctx, b.all, b.apply())
	}
}

// line returns where in p an edge with the tag starts at its sender and at its
// receiver, and the distance between its points.
func (b *block) line(tag int) (from, to, step int) {
	switch m, w := b.m, b.m+2; tag {
	case tagNorth:
		return m*w + 1, 1, 1
	case tagSouth:
		return w + 1, (m+1)*w + 1, 1
	case tagWest:
		return w + m, w, w
	default:
		return w + 1, w + m + 1, w
	}
}

// reset starts a solve, and returns the block's part of r·r.
func (b *block) reset() (rr float64) {
	clear(b.x)
	clear(b.p)
	b.iteration, b.rr = 0, 1
	for k := range b.r {
		i, j := b.row*b.m+k/b.m, b.col*b.m+k%b.m
		b.r[k] = float64(1 + (7*i+13*j)%5)
		rr += b.r[k] * b.r[k]
	}
	return rr
}

// The three loops below cut all rows to one length, so that they need no bounds checks.

func (b *block) newDirection(beta float64) {
	for i, m := 0, b.m; i < m; i++ {
		r, p := b.r[i*m:][:m], b.p[(i+1)*(m+2)+1:][:m]
		for j := range r {
			p[j] = r[j] + beta*p[j]
		}
	}
}

// apply sets q = Ap, and returns the block's part of p·q.
func (b *block) apply() (pq float64) {
	for i, m, w := 0, b.m, b.m+2; i < m; i++ {
		rows := b.p[i*w:]
		q, north, east, south := b.q[i*m:][:m], rows[1:][:m], rows[w+2:][:m], rows[2*w+1:][:m]
		west, here := rows[w], rows[w+1]
		for j := range q {
			v := 4*here - (north[j] + south[j]) - (west + east[j])
			q[j], pq = v, pq+here*v
			west, here = here, east[j]
		}
	}
	return pq
}

// advance moves x and r along p, and returns the block's part of r·r.
func (b *block) advance(alpha float64) (rr float64) {
	for i, m := 0, b.m; i < m; i++ {
		x, r, q, p := b.x[i*m:][:m], b.r[i*m:][:m], b.q[i*m:][:m], b.p[(i+1)*(m+2)+1:][:m]
		for j := range x {
			x[j] += alpha * p[j]
			v := r[j] - alpha*q[j]
			r[j], rr = v, rr+v*v
		}
	}
	return rr
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
