package sim

import "math/rand/v2"

// shape says whether one node may dial another, by their ranks among a number of
// nodes. Once made, a link carries traffic both ways.
type shape func(from, to, nodes int) bool

func mesh(_, _, _ int) bool         { return true }
func chain(from, to, _ int) bool    { return to == from-1 }
func ring(from, to, nodes int) bool { return to == from-1 || from == nodes-1 && to == 0 }

// star lets only the first few nodes be dialled.
func star(hubs int) shape { return func(_, to, _ int) bool { return to < hubs } }

// random permits each dial with a probability, and every dial to the first node.
func random(probability float64, seed uint64) shape {
	return func(from, to, _ int) bool { return to == 0 || fixedDraw(seed, from, to) < probability }
}

// clustered has sites whose nodes reach only each other. The first two nodes of
// each site are gateways, which also reach all other gateways.
func clustered(sites int) shape {
	return func(from, to, _ int) bool { return from%sites == to%sites || max(from, to) < 2*sites }
}

// fixedDraw returns a random number in [0, 1) that depends only on its arguments.
func fixedDraw(seed uint64, a, b int) float64 {
	return float64(rand.NewPCG(seed, uint64(a)<<32|uint64(b)).Uint64()>>11) / (1 << 53)
}

// permits reports whether a dial would get through now.
func (w *world) permits(from, to *node) bool {
	return !from.dead && !to.dead && from.side == to.side && w.shape(from.rank, to.rank, w.size)
}
