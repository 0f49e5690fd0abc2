package placement

import "math"

// bandSlack is how much more than their share the nodes of a band may get. A run
// that spills into other rows evens that out, but needs their messages too.
const bandSlack = 0.06

// Grid is the shape of a job. Its cells come in the order of [Curve].
type Grid struct {
	Rows, Cols int
	Scatter    bool
}

// Bands is a plan for cells that are all nowhere, in which no node has a stray
// cell: the rows are cut into about √P bands, and the nodes of each share its
// columns. It returns nil if the nodes do not go into the rows evenly, or lack room.
func (g Grid) Bands(cells []Cell, nodes []Node) []int {
	byID := make([]int, len(cells))
	rowWork := make([]float64, g.Rows)
	for i, id := range Curve(g.Rows, g.Cols, g.Scatter) {
		byID[id] = i
		rowWork[id/g.Cols] += cells[i].Work
	}
	var takers []int
	for i, n := range nodes {
		if n.Speed > 0 {
			takers = append(takers, i)
		}
	}
	root := math.Sqrt(float64(len(takers)))
	for _, count := range []float64{math.Round(root), math.Floor(root), math.Ceil(root)} {
		if bands := cutBands(rowWork, min(int(count), g.Rows), takers, nodes); bands != nil {
			return g.fillBands(bands, byID, cells, nodes)
		}
	}
	return nil
}

type band struct {
	lo, hi int // rows
	nodes  []int
}

func cutBands(rowWork []float64, count int, takers []int, nodes []Node) (bands []band) {
	var work, speed float64
	for _, w := range rowWork {
		work += w
	}
	for _, n := range takers {
		speed += nodes[n].Speed
	}
	for i := range count {
		b := band{lo: i * len(rowWork) / count, hi: (i + 1) * len(rowWork) / count}
		var want, got float64 // speed
		for _, w := range rowWork[b.lo:b.hi] {
			want += w / work * speed
		}
		for len(takers) > 0 && (i == count-1 || got+nodes[takers[0]].Speed/2 < want) {
			got, b.nodes, takers = got+nodes[takers[0]].Speed, append(b.nodes, takers[0]), takers[1:]
		}
		if got == 0 || !(want <= got*(1+bandSlack)) { // which no work at all fails too
			return nil
		}
		bands = append(bands, b)
	}
	return bands
}

func (g Grid) fillBands(bands []band, byID []int, cells []Cell, nodes []Node) []int {
	placed, columns := make([]int, len(cells)), Curve(1, g.Cols, g.Scatter)
	for _, b := range bands {
		var indices []int
		var part []Cell
		for _, col := range columns {
			for row := b.lo; row < b.hi; row++ {
				i := byID[row*g.Cols+col]
				indices, part = append(indices, i), append(part, cells[i])
			}
		}
		crew := make([]Node, len(b.nodes))
		for i, n := range b.nodes {
			crew[i] = nodes[n]
		}
		within, short := Plan(part, crew, true)
		if short > 0 {
			return nil
		}
		for i, n := range within {
			placed[indices[i]] = b.nodes[n]
		}
	}
	return placed
}
