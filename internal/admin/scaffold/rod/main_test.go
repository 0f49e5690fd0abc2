package main

import (
	"math"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/rank"
)

func TestManyRanksAgreeWithOneWhileNodesComeAndGo(t *testing.T) {
	celltest.Run(t, []cell.App{program.App()}, func(t *testing.T, cluster *celltest.Cluster) {
		cluster.Churn(1) // joins, leaves and crashes
		var heat []float64
		for _, ranks := range []int{1, 8} {
			results, err := program.Run(t.Context(), cluster, ranks, rod{points: 16, steps: 60}, rank.Options{})
			if err != nil {
				t.Fatal(err)
			}
			heat = append(heat, results[0])
		}
		if heat[0] < 1 || math.Abs(heat[1]-heat[0]) > 1e-12 {
			t.Errorf("one rank and eight give %v", heat)
		}
	})
}
