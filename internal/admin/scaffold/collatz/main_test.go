package main

import (
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func TestTheResultIsRightWhileNodesComeAndGo(t *testing.T) {
	celltest.Run(t, []cell.App{longestIn.App()}, func(t *testing.T, cluster *celltest.Cluster) {
		cluster.Churn(1) // joins, leaves and crashes
		if got, err := longestBelow(t.Context(), cluster, 100_000); err != nil || got != (sequence{77031, 350}) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
