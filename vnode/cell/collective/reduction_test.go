package collective_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

func TestOps(t *testing.T) {
	left, right := cell.Pack(1, -2, math.NaN(), 0), cell.Pack(3, -4, 5, math.NaN())
	for want, op := range map[string]collective.Op{
		"[4 -6 NaN NaN]": collective.Sum[float64],
		"[1 -4 NaN NaN]": collective.Min[float64],
		"[3 -2 NaN NaN]": collective.Max[float64],
	} {
		if got, err := op(left, right); err != nil || fmt.Sprint(cell.Unpack[float64](got)) != want {
			t.Errorf("got %v and %v, want %s", cell.Unpack[float64](got), err, want)
		}
		if _, err := op(left, right[:8]); err == nil {
			t.Errorf("%s: four values were combined with one", want)
		}
	}
}
