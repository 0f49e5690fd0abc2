package engine

import (
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
)

func TestTwoDriversOfOneJobDoNotMix(t *testing.T) {
	const cells = 4
	simulate(t, row(cells, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		c.add("a")
		sameID := func(cfg *Config) { cfg.FirstJobID = "test-same" }
		old := c.startOn(c.add("old", workers(0), sameID), cell.Options{}, nil).await()
		old.checkCounts(cells, 1)
		successor := c.startOn(c.add("successor", workers(0), sameID), cell.Options{}, nil).await()
		successor.checkCounts(cells, 1)
		old.checkCounts(cells, 2)
		old.finish()
		successor.checkCounts(cells, 2)
		if report := successor.finish(); report.Job != "test-same" || report.Recoveries > 0 {
			t.Errorf("got %+v", report)
		}
	})
}

func TestAJobWaitsForRoomIfItsDriverSaysSo(t *testing.T) {
	simulate(t, row(4, 2*mib, counting(tellCount)), func(t *testing.T, c *cluster) {
		c.add("stranger", apps())
		r := c.startOn(c.add("patient", workers(0), func(cfg *Config) { cfg.WaitForRoom = true }), cell.Options{}, nil)
		r.waitsFor(`stranger: it has no app "test"`)
		c.add("a", memory(6*mib))
		r.waitsFor("more memory")
		c.add("b", memory(6*mib))
		r.await().checkCounts(4, 1)
		r.finish()
	})
}
