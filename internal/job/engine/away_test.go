package engine

import (
	"testing"
	"time"
)

func TestAJobDoesNotWaitForAWorkerThatDrivesAnother(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers([]string{"a", "b"})
		c.Traits.DriverWait = time.Hour
		c.addWorkers([]string{"c"})
		r := c.run(often)
		for _, name := range []string{"driver", "a", "b"} {
			c.Stall("c", name)
		}
		wantNodes(t, r.succeeds(), "", "c")
	})
}
