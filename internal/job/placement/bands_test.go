package placement

import (
	"slices"
	"testing"
)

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
