package placement

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

const ample = 1 << 50

func equalCells(n int) []Cell { return slices.Repeat([]Cell{{Bytes: 1, Work: 1, Node: Nowhere}}, n) }

func equalNodes(n int) []Node { return slices.Repeat([]Node{{Speed: 1, Room: ample}}, n) }

func randomCells(rng *rand.Rand, n int) []Cell {
	cells := make([]Cell, n)
	for i := range cells {
		cells[i] = Cell{Bytes: 1 + rng.Int64N(100), Work: 0.5 + rng.Float64(), Node: Nowhere}
	}
	return cells
}

func randomNodes(rng *rand.Rand, n int) []Node {
	nodes := equalNodes(n)
	for i := range nodes {
		nodes[i].Speed = float64(1 + rng.IntN(4))
	}
	return nodes
}

// apply makes a plan and carries it out. It returns the work that changed nodes.
func apply(t *testing.T, cells []Cell, nodes []Node, level bool) (moved float64) {
	t.Helper()
	placed, short := Plan(cells, nodes, level)
	if short != 0 {
		t.Fatalf("%d bytes found no room", short)
	}
	for i, node := range placed {
		if cells[i].Node != Nowhere && cells[i].Node != node {
			moved += cells[i].Work
		}
		cells[i].Node = node
	}
	return moved
}

func loads(cells []Cell, nodes int) []float64 {
	load := make([]float64, nodes)
	for _, c := range cells {
		load[c.Node] += c.Work
	}
	return load
}

// runs counts the stretches of the curve that belong to one node.
func runs(cells []Cell) int {
	return len(slices.CompactFunc(slices.Clone(cells), func(a, b Cell) bool { return a.Node == b.Node }))
}

func wantFair(t *testing.T, seed uint64, cells []Cell, nodes []Node) {
	t.Helper()
	var work, speed, largest float64
	for _, c := range cells {
		work, largest = work+c.Work, max(largest, c.Work)
	}
	for _, n := range nodes {
		speed += n.Speed
	}
	for i, load := range loads(cells, len(nodes)) {
		share := work * nodes[i].Speed / speed
		if slack := largest*max(nodes[i].Speed, 1) + 2*tolerance*share; math.Abs(load-share) > slack || share == 0 && load > 0 {
			t.Fatalf("seed %d: node %d has the load %.1f and the share %.1f", seed, i, load, share)
		}
	}
}

func TestPlansStayFairAndMoveLittle(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		cells, nodes := randomCells(rng, 1+rng.IntN(1000)), randomNodes(rng, 1+rng.IntN(8))
		apply(t, cells, nodes, true)
		wantFair(t, seed, cells, nodes)
		for range 10 {
			if k := 1 + rng.IntN(len(nodes)); k < len(nodes) && rng.IntN(2) == 0 {
				nodes[k].Speed = 0
			} else {
				nodes = append(nodes, randomNodes(rng, 1+rng.IntN(3))...)
			}
			before := loads(cells, len(nodes))
			moved := apply(t, cells, nodes, true)
			wantFair(t, seed, cells, nodes)
			// No plan can reach these loads with less than what the gainers gain.
			var least float64
			for i, load := range loads(cells, len(nodes)) {
				least += max(load-before[i], 0)
			}
			if moved > 1.1*least+1.5*float64(len(nodes)) {
				t.Fatalf("seed %d: moved %.1f where %.1f would do", seed, moved, least)
			}
		}
	}
}

func TestAnEvenSpreadIsLeftAlone(t *testing.T) {
	// Tenths do not add up exactly, which must not pass an odd cell around.
	for n := 1; n <= 60; n++ {
		for _, work := range []float64{0.1, 0.3, 0.7, 1} {
			for count := 2; count <= 5; count++ {
				cells, nodes := slices.Repeat([]Cell{{Work: work, Node: Nowhere}}, n), equalNodes(count)
				apply(t, cells, nodes, true)
				if moved := apply(t, cells, nodes, true); moved > 0 {
					t.Fatalf("%d cells of %v on %d nodes: a second plan moves %v", n, work, count, moved)
				}
			}
		}
	}
}

func TestWithoutLevellingOnlyALeaversCellsMove(t *testing.T) {
	cells, nodes := equalCells(90), equalNodes(3)
	apply(t, cells, nodes, true)
	nodes = append(nodes, equalNodes(1)...)
	if moved := apply(t, cells, nodes, false); moved != 0 {
		t.Errorf("a join moved %v", moved)
	}
	nodes[1].Speed = 0
	if moved := apply(t, cells, nodes, false); moved != 30 || loads(cells, 4)[1] != 0 {
		t.Errorf("a leave moved %v, to the loads %v", moved, loads(cells, 4))
	}
}

func TestFinishedCellsStayPut(t *testing.T) {
	cells := []Cell{{Bytes: 9, Work: 1}, {Bytes: 9, Work: 1}, {Bytes: 9}, {Bytes: 9}}
	if placed, _ := Plan(cells, equalNodes(2), true); !slices.Equal(placed, []int{0, 1, 0, 0}) {
		t.Errorf("the plan is %v", placed)
	}
}

func TestNoNodeGoesOverItsRoom(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		cells, nodes := randomCells(rng, 1+rng.IntN(60)), randomNodes(rng, 1+rng.IntN(6))
		for i := range nodes {
			nodes[i].Room = rng.Int64N(1500) - 100
			nodes[i].Speed *= float64(min(rng.IntN(5), 1))
		}
		used := make([]int64, len(nodes))
		for i := range cells {
			c := &cells[i]
			c.Work *= []float64{0, 1e-20, 1, 1, 1000}[rng.IntN(5)]
			if c.Node = rng.IntN(len(nodes)+1) - 1; c.Node != Nowhere {
				used[c.Node] += c.Bytes
			}
		}
		placed, short := Plan(cells, nodes, seed%4 > 0)
		// All that arrives must fit beside all that was there.
		var stranded int64
		for i, node := range placed {
			switch c := cells[i]; {
			case node != c.Node:
				if used[node] += c.Bytes; used[node] > nodes[node].Room || nodes[node].Speed == 0 {
					t.Fatalf("seed %d: %+v is to hold %d bytes", seed, nodes[node], used[node])
				}
			case node == Nowhere || nodes[node].Speed == 0:
				stranded += c.Bytes
			}
		}
		if short != stranded {
			t.Fatalf("seed %d: short is %d, and %d bytes have no node", seed, short, stranded)
		}
	}
}

func TestATightFitIsPacked(t *testing.T) {
	var cells []Cell
	for _, bytes := range []int64{3, 3, 7, 7} {
		cells = append(cells, Cell{Bytes: bytes, Work: 1, Node: Nowhere})
	}
	apply(t, cells, []Node{{Speed: 1, Room: 10}, {Speed: 1, Room: 10}}, true)
	if cells[2].Node == cells[3].Node || cells[0].Node == cells[1].Node {
		t.Errorf("the cells are %v", cells)
	}
}

func TestAHugeShortfallDoesNotWrapAround(t *testing.T) {
	cells := slices.Repeat([]Cell{{Bytes: 1 << 60, Work: 1, Node: Nowhere}}, 16)
	if _, short := Plan(cells, equalNodes(1), true); short != math.MaxInt64 {
		t.Errorf("short is %d", short)
	}
}

func TestRegionsAreFewRuns(t *testing.T) {
	cells, nodes := equalCells(4096), equalNodes(8)
	apply(t, cells, nodes, true)
	if n := runs(cells); n != 8 {
		t.Errorf("8 nodes have %d runs", n)
	}
	nodes = append(nodes, equalNodes(8)...)
	apply(t, cells, nodes, true)
	if n := runs(cells); n != 16 {
		t.Errorf("16 nodes have %d runs, after 8 have joined", n)
	}

	cells, nodes = equalCells(4096), equalNodes(8)
	nodes[2].Room, nodes[5].Room = 10, 100
	apply(t, cells, nodes, true)
	if n := runs(cells); n > 3*8 {
		t.Errorf("8 nodes have %d runs, when two are short of memory", n)
	}
}

func TestLargePlansTakeFewSteps(t *testing.T) {
	const cellCount, nodeCount = 100_000, 400
	for name, from := range map[string]int{"all join one": 1, "half join": nodeCount / 2, "one joins": nodeCount - 1} {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(from), 2))
			cells, nodes := randomCells(rng, cellCount), randomNodes(rng, nodeCount)
			apply(t, cells, nodes[:from], true)
			if n := runs(cells); n > 4*from {
				t.Errorf("%d nodes have %d runs", from, n)
			}
			p, steps := newPlanner(cells, nodes), 0
			for _, gain := range []rule{p.towardsShare, p.narrowsGap} {
				p.level(func(work float64, from, to *node) bool {
					steps++
					return gain(work, from, to)
				})
			}
			// Looking at every cell for every node would take 40 million.
			if steps > 10*cellCount {
				t.Errorf("levelling took %d steps", steps)
			}
			for i, node := range p.placed {
				cells[i].Node = node
			}
			wantFair(t, uint64(from), cells, nodes)
		})
	}
}
