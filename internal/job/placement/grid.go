package placement

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// bandSlack is how much more than their share the nodes of a band may get. A run
// that spills into other rows evens that out, but needs their messages too.
const bandSlack = 0.06

// Grid is the shape of a job. Its cells come in the order of [Curve].
type Grid struct {
	Rows, Cols int
	Scatter    bool
}

// Bands is a first placement on P nodes that keeps each node to one band of rows,
// so that it needs only those rows' messages. There are about √P bands, and the
// nodes of each share its columns. It returns nil if the nodes do not divide
// evenly among the bands, or lack room.
func (g Grid) Bands(cells []Cell, nodes []Node) []int {
	byID := make([]int, len(cells))
	rowWork := make([]float64, g.Rows)
	for i, id := range Curve(g.Rows, g.Cols, g.Scatter) {
		byID[id] = i
		rowWork[id/g.Cols] += cells[i].Work
	}
	var usable []int
	for i, n := range nodes {
		if n.Speed > 0 {
			usable = append(usable, i)
		}
	}
	root := math.Sqrt(float64(len(usable)))
	for _, count := range []float64{math.Round(root), math.Floor(root), math.Ceil(root)} {
		if bands := cutBands(rowWork, min(int(count), g.Rows), usable, nodes); bands != nil {
			return g.fillBands(bands, byID, cells, nodes)
		}
	}
	return nil
}

type band struct {
	lo, hi int // rows
	nodes  []int
}

func cutBands(rowWork []float64, count int, usable []int, nodes []Node) (bands []band) {
	var work, speed float64
	for _, w := range rowWork {
		work += w
	}
	for _, n := range usable {
		speed += nodes[n].Speed
	}
	for i := range count {
		b := band{lo: i * len(rowWork) / count, hi: (i + 1) * len(rowWork) / count}
		var want, got float64 // speed
		for _, w := range rowWork[b.lo:b.hi] {
			want += w / work * speed
		}
		for len(usable) > 0 && (i == count-1 || got+nodes[usable[0]].Speed/2 < want) {
			got, b.nodes, usable = got+nodes[usable[0]].Speed, append(b.nodes, usable[0]), usable[1:]
		}
		if got == 0 || !(want <= got*(1+bandSlack)) { // the negation also catches the NaN of a job without work
			return nil
		}
		bands = append(bands, b)
	}
	return bands
}

func (g Grid) fillBands(bands []band, byID []int, cells []Cell, nodes []Node) []int {
	placed, columns := make([]int, len(cells)), Curve(1, g.Cols, g.Scatter)
	for _, b := range bands {
		count := (b.hi - b.lo) * g.Cols
		indices, part := make([]int, 0, count), make([]Cell, 0, count)
		for _, col := range columns {
			for row := b.lo; row < b.hi; row++ {
				i := byID[row*g.Cols+col]
				indices, part = append(indices, i), append(part, cells[i])
			}
		}
		inBand := make([]Node, len(b.nodes))
		for i, n := range b.nodes {
			inBand[i] = nodes[n]
		}
		within, short := Plan(part, inBand, true)
		if short > 0 {
			return nil
		}
		for i, n := range within {
			placed[indices[i]] = b.nodes[n]
		}
	}
	return placed
}

// Curve lists the cells of a grid, by their row-major numbers, so that every
// run of the list is a compact region: the grid is halved again and again,
// across and along in turn. A node that has one of P equal runs then needs
// about 1/√P of the rows and of the columns.
//
// With scatter, the columns are first put in bit-reversed order, in which every
// run is spread evenly from left to right.
func Curve(rows, cols int, scatter bool) []int {
	column := make([]int, cols)
	for c := range column {
		column[c] = c
	}
	if scatter {
		slices.SortFunc(column, func(a, b int) int {
			return cmp.Compare(bits.Reverse(uint(a)), bits.Reverse(uint(b)))
		})
	}
	curve := make([]int, 0, rows*cols)
	var halve func(r0, r1, c0, c1 int, across bool)
	halve = func(r0, r1, c0, c1 int, across bool) {
		switch {
		case r1-r0 == 1 && c1-c0 == 1:
			curve = append(curve, r0*cols+column[c0])
		case c1-c0 == 1 || across && r1-r0 > 1:
			halve(r0, (r0+r1)/2, c0, c1, false)
			halve((r0+r1)/2, r1, c0, c1, false)
		default:
			halve(r0, r1, c0, (c0+c1)/2, true)
			halve(r0, r1, (c0+c1)/2, c1, true)
		}
	}
	halve(0, rows, 0, cols, true)
	return curve
}
