package discovery_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
)

const driverWait = 10 * time.Minute

// withDriver runs f on some workers, and a driver that has no workers.
func withDriver(t *testing.T, names string, f func(t *testing.T, c *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node)) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		workers := c.Mesh(strings.Fields(names)...)
		c.Workers, c.Traits.DriverWait = 0, driverWait
		driver := c.Start("driver", workers[0])
		c.Workers, c.Traits.DriverWait = 1, 0
		c.Converge()
		time.Sleep(5 * time.Second)
		f(t, c, d, driver, workers)
	})
}

// between calls f, such as a cut, for the driver and each of the workers.
func between(f func(a, b string), workers []*clustertest.Node) {
	for _, n := range workers {
		f("driver", n.Name)
	}
}

func isAway(at, driver *clustertest.Node) bool {
	return slices.ContainsFunc(at.Members.Members(), func(m discovery.Member) bool { return m.ID == driver.Net.ID() && m.Away })
}

func TestADriverThatIsAwayLosesNothingAndIsSoonBack(t *testing.T) {
	// Among more than 16, a node's links time out many seconds apart.
	for names, away := range map[string]time.Duration{"a b": driverWait - time.Minute, "a b c d e f g h i j k l m n o p q r": time.Minute} {
		t.Run(fmt.Sprint(away), func(t *testing.T) {
			withDriver(t, names, func(t *testing.T, c *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node) {
				c.Wall("driver")
				between(c.Stall, workers)
				for _, n := range workers {
					say(driver, n, "order")
					say(n, driver, "report")
				}
				if time.Sleep(away); !isAway(workers[0], driver) {
					t.Error("the driver is not marked as away")
				}
				between(c.Heal, workers)
				healed := time.Now()
				if c.Converge(); time.Since(healed) > 4*time.Second {
					t.Errorf("it was back after %v of simulated time", time.Since(healed))
				}
				time.Sleep(30 * time.Second)
				d.expectNoFailure(t)
				for _, n := range workers {
					if !strings.Contains(d.read(n, driver.Net.ID()), "order") || !strings.Contains(d.read(driver, n.Net.ID()), "report") {
						t.Errorf("a message to or from %s is lost", n.Name)
					}
				}
			})
		})
	}
}

func TestWhatEndsTheWaitForADriver(t *testing.T) {
	for name, end := range map[string]func(t *testing.T, driver, a, b *clustertest.Node){
		"its time": func(*testing.T, *clustertest.Node, *clustertest.Node, *clustertest.Node) {
			time.Sleep(driverWait - time.Minute)
		},
		"a witness":  func(_ *testing.T, driver, _, b *clustertest.Node) { b.Net.AnnounceDeath(driver.Net.ID()) },
		"abandoning": func(_ *testing.T, driver, a, _ *clustertest.Node) { a.Members.Abandon(driver.Net.ID()) },
		"a leave": func(t *testing.T, driver, a, _ *clustertest.Node) {
			say(a, driver, "unread")
			if err := a.Leave(); err != nil {
				t.Error(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withDriver(t, "a b", func(t *testing.T, c *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node) {
				between(c.Cut, workers)
				time.Sleep(time.Minute)
				ctx, cancel := workers[0].Members.UntilAway(t.Context(), driver.Net.ID())
				defer cancel()
				if ctx.Err() == nil {
					t.Error("a call waits for the driver")
				}
				end(t, driver, workers[0], workers[1])
				time.Sleep(time.Second)
				if got := d.read(workers[0], driver.Net.ID()); got != "alive suspect suspect failed" {
					t.Errorf("a worker has noted %q", got)
				}
			})
		})
	}
}

func TestNobodyWaitsForADriverWhosePortIsClosed(t *testing.T) {
	withDriver(t, "a", func(t *testing.T, _ *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node) {
		driver.Kill()
		time.Sleep(discovery.FailAfter)
		if got := d.read(workers[0], driver.Net.ID()); got != "alive suspect failed" {
			t.Errorf("a worker has noted %q", got)
		}
	})
}

func TestADriverInTouchFailsAWorkerInTheUsualTime(t *testing.T) {
	withDriver(t, "a b", func(t *testing.T, _ *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node) {
		workers[1].Kill()
		time.Sleep(discovery.FailAfter - time.Second/2)
		if got := d.read(driver, workers[1].Net.ID()); got != "alive suspect failed" {
			t.Errorf("the driver has noted %q", got)
		}
	})
}

func TestADriverFindsANewWorkerAtTheAddressOfItsLastOne(t *testing.T) {
	withDriver(t, "a", func(t *testing.T, c *clustertest.Cluster, d *eventLog, driver *clustertest.Node, workers []*clustertest.Node) {
		old := workers[0].Net.ID()
		workers[0].Kill()
		if time.Sleep(time.Minute); d.read(driver, old) != "alive suspect" {
			t.Errorf("with nobody to ask, the driver has noted %q", d.read(driver, old))
		}
		d.expect(t, driver, c.Start("a", nil).Net.ID(), "alive")
		d.expect(t, driver, old, "failed")
	})
}
