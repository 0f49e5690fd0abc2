package inspect_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const jobID = "the-job"

// rig is real nodes on a network in memory. The first, "driver", has no workers.
type rig struct {
	*testing.T
	net    *clustertest.Cluster
	app    cell.App
	driver *node.Node
	seed   *node.Node // through which an outsider looks
	// over ends before the nodes are closed, and so frees whatever hangs.
	over context.Context
	work sync.WaitGroup
}

func newRig(t *testing.T, net *clustertest.Cluster, cells int, proto toy) *rig {
	r := &rig{T: t, net: net, over: t.Context()}
	r.app = cell.App{Name: "toy", Plan: func([]byte) (cell.Plan, error) {
		rows := min(cells, 1024)
		return cell.Plan{Rows: cells / rows, Cols: rows, Unit: "step", New: func(vnode.ID) cell.Cell { return proto }}, nil
	}}
	r.driver = r.start("driver", node.Config{Workers: node.NoWorkers})
	r.seed = r.driver
	t.Cleanup(r.work.Wait)
	return r
}

func (r *rig) start(name string, cfg node.Config) *node.Node {
	cfg.Name, cfg.Zone, cfg.Token, cfg.Apps = name, name, clustertest.Token, []cell.App{r.app}
	cfg.Network, cfg.JobID = r.net.Host(name), jobID
	n, err := node.Start(r.over, cfg)
	r.check(err)
	r.Cleanup(func() { n.Close() })
	return n
}

func (r *rig) join(name string) *node.Node {
	return r.start(name, node.Config{Workers: 1, Seeds: []string{r.driver.Addr()}})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// run drives a job that lasts as long as the test, whatever drive does.
func (r *rig) run(o cell.Options, drive func(context.Context, cell.Job)) {
	r.work.Go(func() {
		_, err := r.driver.Run(r.over, cell.Spec{App: r.app, Options: o, Drive: func(ctx context.Context, job cell.Job) error {
			drive(ctx, job)
			<-ctx.Done()
			return nil
		}})
		if r.over.Err() == nil {
			r.Errorf("the job has ended: %v", err)
		}
	})
}

func (r *rig) client() control.Client {
	return control.Client{Seeds: []string{r.seed.Addr()}, Token: clustertest.Token, Network: r.net.Host("outsider")}
}

// until looks at the cluster until it is as wanted.
func (r *rig) until(what string, q inspect.Query, wanted func(inspect.Cluster) bool) inspect.Cluster {
	r.Helper()
	for tick, deadline := time.Tick(300*time.Millisecond), time.Now().Add(time.Minute); ; <-tick {
		c, err := r.client().Inspect(r.over, q)
		if r.check(err); wanted(c) {
			return c
		}
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s; the causes are %q", what, inspect.Explain(c, q.Job))
		}
	}
}

// blames waits until the first of a job's causes has all the phrases.
func (r *rig) blames(job string, phrases ...string) inspect.View {
	r.Helper()
	return r.until(strings.Join(phrases, " ... "), inspect.Query{Job: job}, func(c inspect.Cluster) bool {
		causes := inspect.Explain(c, job)
		for _, phrase := range phrases {
			if len(causes) == 0 || !strings.Contains(causes[0], phrase) {
				return false
			}
		}
		r.Log(causes)
		return true
	}).About(job)
}

// toy is a cell without state.
type toy struct {
	handle   func(cell.Context, cell.Message)
	priority func(cell.Message) int
}

func (c toy) Handle(ctx cell.Context, msg cell.Message) error {
	if c.handle != nil {
		c.handle(ctx, msg)
	}
	return nil
}

func (c toy) Priority(msg cell.Message) int {
	if c.priority == nil {
		return 0
	}
	return c.priority(msg)
}

func (toy) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (toy) UnmarshalBinary([]byte) error          { return nil }
