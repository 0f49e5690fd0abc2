package lu

import (
	"testing"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
)

func TestColumnWorkIsTheSumOverStepsAndRows(t *testing.T) {
	for _, shape := range []struct{ n, block, classes int }{{1, 1, 1}, {40, 4, 1}, {41, 4, 3}, {59, 3, 4}, {23, 5, 5}} {
		l, err := newLayout(variant{format: format}, int64(shape.n), 9, shape.block, shape.classes)
		if err != nil {
			t.Fatal(err)
		}
		for id := range vnode.ID(l.classes * l.cols()) {
			s, want := newTileCell[float64](l, kernel.Best(), id), 0
			for s.step = min(s.col, l.steps) - 1; s.step >= 0; s.step-- {
				// The step's own rows take half of what those below it do.
				want += l.block * (2*l.rows(s.class) - l.rowsAbove(s.class, s.step) - l.rowsAbove(s.class, s.step+1))
				if got := s.columnWork(); got != float64(want) {
					t.Fatalf("%+v: cell %d has %v left in step %d, want %d", shape, id, got, s.step, want)
				}
			}
		}
	}
}
