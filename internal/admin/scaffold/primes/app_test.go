package main

import (
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func TestTheCountIsRightWhileNodesComeAndGo(t *testing.T) {
	celltest.Run(t, []cell.App{app}, func(t *testing.T, cluster *celltest.Cluster) {
		cluster.Churn(1) // joins, leaves and crashes
		primes, err := countPrimes(t.Context(), cluster, 1_000_000)
		if err != nil {
			t.Fatal(err)
		}
		if primes != 78498 {
			t.Errorf("counted %d primes, want 78498", primes)
		}
	})
}
