package main

import (
	"math"
	"slices"

	"github.com/phx-grid/phx/vnode/rank"
)

// stencil has the weights of a point, its 6 faces, its 12 edges and its 8 corners.
type stencil [4]float64

var (
	minusA       = stencil{8.0 / 3, 0, -1.0 / 6, -1.0 / 12}
	restriction  = stencil{1.0 / 2, 1.0 / 4, 1.0 / 8, 1.0 / 16}
	prolongation = stencil{1, 1.0 / 2, 1.0 / 4, 1.0 / 8}
	smootherS    = stencil{-3.0 / 8, 1.0 / 32, -1.0 / 64, 0}
	smootherB    = stencil{-3.0 / 17, 1.0 / 33, -1.0 / 61, 0}
)

type mgClass struct {
	n, iterations int
	smoother      stencil
	norm          float64
}

var mgClasses = map[string]mgClass{
	"S": {32, 4, smootherS, 0.5307707005734e-04},
	"W": {128, 4, smootherS, 0.6467329375339e-05},
	"A": {256, 4, smootherS, 0.2433365309069e-05},
	"B": {256, 20, smootherB, 0.1800564401355e-05},
}

var mg = rank.New("mg", multigrid)

// level is a rank's planes of one grid, from lo up to hi. Coarse plane k goes with fine plane 2k+1,
// so a rank may have none. A field has those planes, and one of each neighbour's around them.
type level struct {
	c            *rank.Comm
	n, lo, hi    int
	below, above int // the ranks that have the planes next to these
	coarser      *level
	// r, z and work are fields for one cycle.
	r, z, work []float64
}

// newLevel returns a grid of n³, when the finest has stride times as many planes.
func newLevel(c *rank.Comm, n, stride int) *level {
	lo, hi := c.Share(n * stride)
	owner := func(plane int) int { return (((plane+n)%n+1)*stride*c.Size() - 1) / (n * stride) }
	l := &level{c: c, n: n, lo: lo / stride, hi: hi / stride}
	l.below, l.above, l.r, l.z, l.work = owner(l.lo-1), owner(l.hi), l.field(), l.field(), l.field()
	if n > 2 {
		l.coarser = newLevel(c, n/2, 2*stride)
	}
	return l
}

func (l *level) field() []float64 { return make([]float64, (l.hi-l.lo+2)*l.n*l.n) }

func (l *level) plane(f []float64, z int) []float64 { return f[(z-l.lo+1)*l.n*l.n:][:l.n*l.n] }

func (l *level) row(f []float64, y, z int) []float64 { return l.plane(f, z)[(y+l.n)%l.n*l.n:][:l.n] }

// own returns a field without the neighbours' planes.
func (l *level) own(f []float64) []float64 { return f[l.n*l.n : len(f)-l.n*l.n] }

// add adds an operator on from to to.
func (l *level) add(to []float64, w stencil, from []float64) {
	if l.lo == l.hi {
		return
	}
	rank.Sendrecv(l.c, l.above, l.plane(from, l.hi-1), l.below, l.plane(from, l.lo-1), 0)
	rank.Sendrecv(l.c, l.below, l.plane(from, l.lo), l.above, l.plane(from, l.hi), 1)
	// beside has what each column of nine points gives to the points on either side of it.
	beside := make([]float64, l.n+2)
	for z := l.lo; z < l.hi; z++ {
		for y := range l.n {
			at := func(dy, dz int) []float64 { return l.row(from, y+dy, z+dz) }
			out, f1, f2, f3, f4 := l.row(to, y, z), at(-1, 0), at(1, 0), at(0, -1), at(0, 1)
			e1, e2, e3, e4 := at(-1, -1), at(-1, 1), at(1, -1), at(1, 1)
			for x, centre := range at(0, 0) {
				faces, edges := f1[x]+f2[x]+f3[x]+f4[x], e1[x]+e2[x]+e3[x]+e4[x]
				out[x] += w[0]*centre + w[1]*faces + w[2]*edges
				beside[x+1] = w[1]*centre + w[2]*faces + w[3]*edges
			}
			beside[0], beside[l.n+1] = beside[l.n], beside[1]
			for x := range out {
				out[x] += beside[x] + beside[x+2]
			}
		}
	}
}

// eachCoarsePoint calls f with the points whose three indices are odd, in a fine field and a coarse one.
func (l *level) eachCoarsePoint(fine, coarse []float64, f func(fine, coarse *float64)) {
	for z := l.coarser.lo; z < l.coarser.hi; z++ {
		for y := range l.n / 2 {
			fineRow, coarseRow := l.row(fine, 2*y+1, 2*z+1), l.coarser.row(coarse, y, z)
			for x := range coarseRow {
				f(&fineRow[2*x+1], &coarseRow[x])
			}
		}
	}
}

// cycle sets z to the correction for the residual r, and changes r.
func (l *level) cycle(smoother stencil) {
	if clear(l.z); l.coarser != nil {
		clear(l.work)
		l.add(l.work, restriction, l.r)
		l.eachCoarsePoint(l.work, l.coarser.r, func(fine, coarse *float64) { *coarse = *fine })
		l.coarser.cycle(smoother)
		clear(l.work)
		l.eachCoarsePoint(l.work, l.coarser.z, func(fine, coarse *float64) { *fine = *coarse })
		l.add(l.z, prolongation, l.work)
		l.add(l.r, minusA, l.z)
	}
	l.add(l.z, smoother, l.r)
}

// charges returns the right-hand side: the places among the rank's own points where it is not 0.
func (l *level) charges() map[int]float64 {
	const count = 10
	values, x := l.own(l.work), randomAfter(l.lo*l.n*l.n)
	// These have the rank's smallest values, and the negatives of its largest, in rising order.
	low, high := slices.Repeat([]float64{2}, count), slices.Repeat([]float64{2}, count)
	keep := func(best []float64, v float64) {
		if v < best[count-1] {
			best[count-1] = v
			slices.Sort(best)
		}
	}
	for i := range values {
		values[i] = x.next()
		keep(low, values[i])
		keep(high, -values[i])
	}
	for _, best := range [][]float64{low, high} {
		all := make([]float64, count*l.c.Size())
		rank.Allgather(l.c, best, all)
		slices.Sort(all)
		copy(best, all)
	}
	v := map[int]float64{}
	for i, value := range values {
		if value <= low[count-1] {
			v[i] = -1
		} else if -value <= high[count-1] {
			v[i] = 1
		}
	}
	return v
}

// multigrid returns the norm of the last residual.
func multigrid(c *rank.Comm, class mgClass) (float64, error) {
	l := newLevel(c, class.n, 1)
	v := l.charges()
	s := struct {
		it int
		u  []float64
	}{u: l.field()}
	residual := func() {
		clear(l.r)
		for i, charge := range v {
			l.own(l.r)[i] = charge
		}
		l.add(l.r, minusA, s.u)
	}
	for ; s.it < class.iterations; s.it++ {
		rank.Safepoint(c, &s)
		c.Progress(s.it, class.iterations)
		residual()
		l.cycle(class.smoother)
		rank.Sum(l.own(s.u), l.own(l.z))
	}
	residual()
	squares := 0.0
	for _, r := range l.own(l.r) {
		squares += r * r
	}
	return math.Sqrt(rank.AllreduceOne(c, squares, rank.Sum) / math.Pow(float64(class.n), 3)), nil
}
