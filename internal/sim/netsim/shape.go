package netsim

import "math/rand/v2"

// Shape is a network: who may dial whom. A link carries traffic both ways.
type Shape struct {
	Nodes   int
	Permits func(from, to int) bool
	// Seeds are the earlier nodes through which a node joins, and which it may dial.
	// Node 0 founds the cluster.
	Seeds func(node int) []int
}

func founder(int) []int { return []int{0} }

func previous(node int) []int { return []int{node - 1} }

// Random permits each dial with a probability, apart from the reverse dial, and
// every dial to the founder.
func Random(nodes int, probability float64, seed uint64) Shape {
	rng := rand.New(rand.NewPCG(seed, 0))
	permitted := make([]bool, nodes*nodes)
	for i := range permitted {
		permitted[i] = rng.Float64() < probability
	}
	return Shape{nodes, func(from, to int) bool { return to == 0 || permitted[from*nodes+to] }, founder}
}

// Open permits every dial.
func Open(nodes int) Shape {
	return Shape{nodes, func(int, int) bool { return true }, founder}
}

// Clustered has sites whose nodes reach only each other, except that the first two
// of each are gateways, which reach all other gateways too.
func Clustered(nodes, sites int) Shape {
	gateway := func(node int) bool { return node < 2*sites }
	return Shape{
		Nodes:   nodes,
		Permits: func(from, to int) bool { return from%sites == to%sites || gateway(from) && gateway(to) },
		Seeds: func(node int) []int {
			if node < sites {
				return founder(node)
			}
			return []int{node % sites}
		},
	}
}

// Star has the first few nodes take dials, and all others only make them.
func Star(nodes, hubs int) Shape {
	return Shape{nodes, func(_, to int) bool { return to < hubs }, founder}
}

// Chain has each node reach only the one before it.
func Chain(nodes int) Shape {
	return Shape{nodes, func(from, to int) bool { return to == from-1 }, previous}
}

// Ring is a chain whose last node also reaches the first, and joins through both.
func Ring(nodes int) Shape {
	return Shape{
		Nodes:   nodes,
		Permits: func(from, to int) bool { return to == from-1 || from == nodes-1 && to == 0 },
		Seeds: func(node int) []int {
			if node == nodes-1 {
				return []int{node - 1, 0}
			}
			return previous(node)
		},
	}
}
