package main

import (
	"flag"
	"fmt"
	"testing"

	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var seeds = flag.Uint64("seeds", 1, "the seeds of churn to try")

// classS returns the result's text, which has all its bits. run checks it against NASA's.
func classS(t *testing.T, kernel string, prepare func(*celltest.Cluster)) (text string) {
	celltest.Run(t, apps, func(t *testing.T, c *celltest.Cluster) {
		prepare(c)
		var err error
		if text, err = run(t.Context(), c, kernel, "S", 4); err != nil {
			t.Fatal(err)
		}
	})
	return text
}

func TestTheResultsAreNASAsAndKeepTheirBitsUnderChurn(t *testing.T) {
	for _, kernel := range []string{"mg", "ft"} {
		calm := classS(t, kernel, func(c *celltest.Cluster) { c.Join() })
		for seed := range *seeds {
			t.Run(fmt.Sprint(kernel, seed), func(t *testing.T) {
				t.Parallel()
				if got := classS(t, kernel, func(c *celltest.Cluster) { c.Churn(seed) }); got != calm {
					t.Errorf("got %s, and without churn %s", got, calm)
				}
			})
		}
	}
}
