package rank

import (
	"math"
	"slices"
)

// Grid lays the ranks of a communicator out in several dimensions, with the last running fastest.
type Grid struct {
	comm     *Comm
	dims     []int
	periodic bool
}

// Dims returns the sides of a grid of so many ranks and dimensions. The largest comes first,
// and each in turn is as small as it can be.
func Dims(ranks, dimensions int) []int {
	if dimensions <= 1 {
		return slices.Repeat([]int{ranks}, dimensions)
	}
	for side := max(1, int(math.Pow(float64(ranks), 1/float64(dimensions)))); side < ranks; side++ {
		if ranks%side == 0 {
			if rest := Dims(ranks/side, dimensions-1); rest[0] <= side {
				return slices.Insert(rest, 0, side)
			}
		}
	}
	return slices.Insert(slices.Repeat([]int{1}, dimensions-1), 0, ranks)
}

// Grid returns a grid with these sides, whose product must be the communicator's size. A periodic
// one wraps around in every dimension. It is no collective.
func (c *Comm) Grid(periodic bool, dims ...int) Grid {
	size := 1
	for _, side := range dims {
		size *= max(side, 0)
	}
	if size != c.size {
		c.process.failf("a grid of %v does not have %d ranks", dims, c.size)
	}
	return Grid{c, slices.Clone(dims), periodic}
}

// Coords returns where a rank is.
func (g Grid) Coords(rank int) []int {
	g.comm.worldRank(rank) // checks it
	coords := make([]int, len(g.dims))
	for i, side := range slices.Backward(g.dims) {
		coords[i], rank = rank%side, rank/side
	}
	return coords
}

// Rank returns the rank at a place, or [Nobody] beyond the edge.
func (g Grid) Rank(coords ...int) (rank int) {
	if len(coords) != len(g.dims) {
		g.comm.process.failf("%v is no place in a grid of %v", coords, g.dims)
	}
	for i, side := range g.dims {
		within := (coords[i]%side + side) % side
		if within != coords[i] && !g.periodic {
			return Nobody
		}
		rank = rank*side + within
	}
	return rank
}

// Shift returns the caller's neighbours at a distance along one dimension: the one behind, and the one ahead.
func (g Grid) Shift(dimension, distance int) (from, to int) {
	coords := g.Coords(g.comm.rank)
	coords[dimension] -= distance
	from = g.Rank(coords...)
	coords[dimension] += 2 * distance
	return from, g.Rank(coords...)
}
