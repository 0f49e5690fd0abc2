package main

import (
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func TestTheErrorFallsWithTheCubeOfTheElements(t *testing.T) {
	celltest.Run(t, []cell.App{influence.App()}, func(t *testing.T, c *celltest.Cluster) {
		c.Churn(1)
		coarse, errCoarse := listen(t.Context(), c, 100, 5)
		fine, errFine := listen(t.Context(), c, 200, 5)
		if errCoarse != nil || errFine != nil || !(fine < 1e-4) || !(coarse > 7*fine) {
			t.Errorf("the errors are %.2g (%v) and %.2g (%v)", coarse, errCoarse, fine, errFine)
		}
	})
}
