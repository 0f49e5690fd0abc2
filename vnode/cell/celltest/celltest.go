// Package celltest tests apps under joins, leaves and crashes, in one process.
//
// Its nodes are real ones, on a network in memory. They run in the simulated time
// of [testing/synctest], so the seconds that it takes to notice a crash cost nothing.
//
// A rank of package rank is replayed from its safepoint again and again, and must come to the same state.
// The apps of package task are tested in the same way, and each task counts as a handler.
//
// It also fails a job whose handler changes the data of its message, or whose cell
// has a field that its encoding does not bring back. A field that may differ after a
// move needs the tag `cell:"scratch"`.
//
// In the source, churn.go has the joins, leaves and crashes, and check.go those checks.
package celltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

// hangTimeout is the simulated time after which a job counts as hung.
const hangTimeout = 10 * time.Minute

var errHangs = fmt.Errorf("the job hangs: it has not ended in %v of simulated time", hangTimeout)

// Cluster is the nodes of one test. It is a [cell.Cluster], whose jobs are driven
// by a node that has no workers and never goes. It is safe for concurrent use.
type Cluster struct {
	t      *testing.T
	net    *clustertest.Cluster
	apps   []cell.App
	driver *phoenix.Node
	clock  handlerClock

	churning atomic.Bool

	mu      sync.Mutex
	started int
	workers []*phoenix.Node
}

var _ cell.Cluster = (*Cluster)(nil)

// Run calls f with a cluster whose nodes will have the apps. It has no workers
// until [Cluster.Join] or [Cluster.Churn], and is closed when f returns.
//
// f runs in a synctest bubble, so it cannot start subtests. Call Run from each.
func Run(t *testing.T, apps []cell.App, f func(t *testing.T, c *Cluster)) {
	clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
		c := &Cluster{t: t, net: net, clock: handlerClock{due: make(chan struct{}, 1)}}
		for _, app := range apps {
			c.apps = append(c.apps, c.clock.instrument(app))
		}
		var err error
		if c.driver, err = c.start("driver", node.Config{Workers: node.NoWorkers}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			for _, n := range append(c.present(), c.driver) {
				n.Close()
			}
		})
		f(t, c)
	})
}

func (c *Cluster) start(name string, cfg node.Config) (*phoenix.Node, error) {
	cfg.Name, cfg.Zone, cfg.Token, cfg.Apps = name, name, clustertest.Token, c.apps
	cfg.Network = c.net.Host(name)
	n, err := node.Start(context.Background(), cfg)
	return (*phoenix.Node)(n), err
}

// Run runs a job, and ends it with an error if it hangs. Unless the job says
// otherwise, it takes frequent checkpoints, and without churn it waits for all workers.
func (c *Cluster) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	if spec.CheckpointEvery == 0 {
		spec.CheckpointEvery = checkpointEvery
	}
	// Under churn one of them may be about to go, and the next joins only when handlers run.
	if spec.MinNodes == 0 && !c.churning.Load() {
		spec.MinNodes = len(c.present())
	}
	var waiting string
	own := spec.OnProgress
	spec.OnProgress = func(p cell.Progress) {
		if waiting = p.Waiting; own != nil {
			own(p)
		}
	}
	c.clock.restart()
	ctx, cancel := context.WithTimeoutCause(ctx, hangTimeout, errHangs)
	defer cancel()
	report, err := c.driver.Run(ctx, spec)
	switch {
	case !errors.Is(err, errHangs):
	case len(c.present()) == 0:
		err = fmt.Errorf("%w, and the cluster has no workers: call Join or Churn", err)
	case waiting != "":
		err = fmt.Errorf("%w, and waits for %s", err, waiting)
	default:
		err = fmt.Errorf("%w: Drive or a cell may wait for a message that nobody sends", err)
	}
	return report, err
}

// Join adds a node with one worker. The test may use it for spaces too.
func (c *Cluster) Join() *phoenix.Node {
	c.t.Helper()
	n, err := c.join()
	if err != nil {
		c.t.Fatal(err)
	}
	return n
}

func (c *Cluster) join() (*phoenix.Node, error) {
	c.mu.Lock()
	c.started++
	name := fmt.Sprint("node", c.started)
	c.mu.Unlock()
	n, err := c.start(name, node.Config{Workers: 1, Seeds: []string{c.driver.Addr()}})
	if err != nil {
		return nil, fmt.Errorf("%s could not join: %w", name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers = append(c.workers, n)
	return n, nil
}

// Leave has a node leave gracefully, and waits until it has.
func (c *Cluster) Leave(n *phoenix.Node) {
	c.t.Helper()
	c.forget(n)
	if err := n.Leave(context.Background()); err != nil {
		c.t.Errorf("%s could not leave: %v", n.Name(), err)
	}
}

// Crash stops a node without telling the others. It waits for the node's
// running handlers, so call it from the test or from Drive.
func (c *Cluster) Crash(n *phoenix.Node) {
	c.forget(n)
	n.Close()
}

func (c *Cluster) forget(n *phoenix.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers = slices.DeleteFunc(c.workers, func(other *phoenix.Node) bool { return other == n })
}

func (c *Cluster) present() []*phoenix.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.workers)
}
