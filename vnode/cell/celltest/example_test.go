package celltest_test

import (
	"testing"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

// A job must give the same result on one calm node as while nodes join, leave and
// crash. An example has no *testing.T, so go test only compiles this one.
func ExampleRun() {
	var t *testing.T // that of your test

	celltest.Run(t, []cell.App{heat.App}, func(t *testing.T, c *celltest.Cluster) {
		digest := func() string {
			result, err := heat.Solve(t.Context(), c, heat.Config{N: 16, Block: 8, Steps: 100})
			if err != nil {
				t.Fatal(err)
			}
			return result.Digest
		}
		c.Join()
		want := digest()
		c.Churn(1)
		if got := digest(); got != want {
			t.Errorf("got %s under churn, and %s without", got, want)
		}
	})
}
