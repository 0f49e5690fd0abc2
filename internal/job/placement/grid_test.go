package placement

import (
	"math"
	"slices"
	"testing"
)

func TestCurveListsEveryCellOnce(t *testing.T) {
	for rows := 1; rows <= 12; rows++ {
		for cols := 1; cols <= 12; cols++ {
			for _, scatter := range []bool{false, true} {
				sorted := slices.Sorted(slices.Values(Curve(rows, cols, scatter)))
				if len(slices.Compact(sorted)) != rows*cols || sorted[0] != 0 || sorted[rows*cols-1] != rows*cols-1 {
					t.Fatalf("%d × %d, scatter %v: %v", rows, cols, scatter, sorted)
				}
			}
		}
	}
}

// lines counts the rows and the columns that some cells of a grid lie in.
func lines(ids []int, cols int) int {
	inRow, inColumn := map[int]bool{}, map[int]bool{}
	for _, id := range ids {
		inRow[id/cols], inColumn[id%cols] = true, true
	}
	return len(inRow) + len(inColumn)
}

func TestRunsOfTheCurveAreCompact(t *testing.T) {
	const side = 60
	for _, scatter := range []bool{false, true} {
		for _, parts := range []int{2, 4, 9, 25, 100} {
			for run := range slices.Chunk(Curve(side, side, scatter), side*side/parts) {
				square := 2 * math.Sqrt(float64(len(run)))
				if n := lines(run, side); float64(n) > 2*square {
					t.Errorf("one of %d runs spans %d rows and columns, and a square %.0f", parts, n, square)
				}
			}
		}
	}
}

func TestScatterSpreadsEachRunOverTheColumns(t *testing.T) {
	for run := range slices.Chunk(Curve(1, 64, true), 8) {
		for i, column := range slices.Sorted(slices.Values(run)) {
			if column/8 != i {
				t.Fatalf("the run %v misses an eighth of the columns", run)
			}
		}
	}
}

func TestBandsKeepEachNodeToItsRows(t *testing.T) {
	g := Grid{Rows: 4, Cols: 44, Scatter: true}
	curve := Curve(g.Rows, g.Cols, g.Scatter)
	cells := make([]Cell, len(curve))
	for i, id := range curve { // the rows differ a little, and the columns a lot
		cells[i] = Cell{Bytes: 1, Work: float64(20+id%g.Cols) * (1 + 0.03*float64(id/g.Cols)), Node: Nowhere}
	}
	for count, wantRows := range map[int]int{1: 4, 2: 4, 4: 2, 6: 2, 16: 1, 7: 0} {
		placed := g.Bands(cells, slices.Repeat([]Node{{Speed: 1, Room: 1000}}, count))
		if (placed == nil) != (wantRows == 0) {
			t.Fatalf("%d nodes: the plan is %v", count, placed)
		}
		rows, loads := map[[2]int]bool{}, make([]float64, count)
		for i, n := range placed {
			rows[[2]int{n, curve[i] / g.Cols}] = true
			loads[n] += cells[i].Work
		}
		if len(rows) != count*wantRows || slices.Max(loads) > 1.25*slices.Min(loads) {
			t.Errorf("%d nodes have %d rows in all, and the loads %.0f", count, len(rows), loads)
		}
	}
	if g.Bands(cells, []Node{{1, 1000}, {1, 1000}, {1, 10}, {1, 10}}) != nil {
		t.Error("a band has no room")
	}
}
