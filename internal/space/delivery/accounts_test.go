package delivery_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/phx-grid/phx/internal/sim"
	"github.com/phx-grid/phx/internal/space/delivery"
)

var seeds = flag.Uint64("seeds", 40, "how many of the simulator's spaces to run")

// The simulator checks all that an app can see. This adds what only the package can.
func TestNothingIsLeftOnceAllIsRead(t *testing.T) {
	for i := range *seeds {
		t.Run(fmt.Sprint("seed=", 2*i), func(t *testing.T) {
			t.Parallel()
			if err := sim.RunSpace(2*i, (*delivery.Process).CheckAccounts); err != nil {
				t.Fatal(err)
			}
		})
	}
}
