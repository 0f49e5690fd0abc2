package node_test

import (
	"context"
	"testing"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Else `phx cancel` through the driver's own node could miss a job that has just begun.
func TestANodeListsItsOwnJobFromItsStartToItsEnd(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		n, err := node.Start(t.Context(), node.Config{Token: clustertest.Token, Network: c.Host("driver")})
		check(t, err)
		t.Cleanup(func() { check(t, n.Close()) })
		wantListed := func(want int) {
			t.Helper()
			if jobs := append(n.Engine().Jobs(), n.Tasks().Jobs()...); len(jobs) != want {
				t.Errorf("the jobs are %v, want %d", jobs, want)
			}
		}
		onCells := cell.Spec{
			App: cell.App{Name: "cells", Plan: func([]byte) (cell.Plan, error) {
				return cell.Plan{Rows: 1, Cols: 1, New: func(vnode.ID) cell.Cell { return gate{} }}, nil
			}},
			Drive: func(context.Context, cell.Job) error { wantListed(1); return nil },
		}
		ofTasks := cell.Spec{
			App: cell.App{Name: "tasks", Task: func(context.Context, []byte) ([]byte, error) { return nil, nil }},
			Tasks: &cell.Tasks{
				Inputs: func(func([]byte, error) bool) { wantListed(1) },
				Output: func(int64, []byte, error) error { return nil },
			},
		}
		for range 100 {
			for _, spec := range []cell.Spec{onCells, ofTasks} {
				_, err := n.Run(t.Context(), spec)
				check(t, err)
				wantListed(0)
			}
		}
	})
}
