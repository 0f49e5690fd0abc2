package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// The tests of whole jobs run in simulated time, where a sleep stands for work
// or for a moment in a scenario, and ends when all else has come to rest.

const (
	mib = 1 << 20
	// patience is when a job that hangs is given up.
	patience = 5 * time.Minute
)

// cluster is the nodes of one test, all with the same app unless told otherwise.
type cluster struct {
	*clustertest.Cluster
	t   testing.TB
	app cell.App
	// first drives the jobs. It has no workers.
	first *node
}

type node struct {
	*clustertest.Node
	*Engine
}

func simulate(t *testing.T, app cell.App, f func(*testing.T, *cluster)) {
	t.Helper()
	clustertest.Run(t, func(t *testing.T, base *clustertest.Cluster) {
		c := &cluster{Cluster: base, t: t, app: app}
		c.first = c.add("driver", workers(0))
		f(t, c)
	})
}

func workers(n int) func(*Config)        { return func(c *Config) { c.Workers = n } }
func memory(bytes int64) func(*Config)   { return func(c *Config) { c.Memory = bytes } }
func zone(name string) func(*Config)     { return func(c *Config) { c.Zone = name } }
func apps(all ...cell.App) func(*Config) { return func(c *Config) { c.Apps = all } }

// add starts a node, by default with one worker and ample memory.
func (c *cluster) add(name string, options ...func(*Config)) *node {
	cfg := Config{Apps: []cell.App{c.app}, Workers: 1, Memory: 1 << 30}
	for _, o := range options {
		o(&cfg)
	}
	n := &node{}
	c.Workers = cfg.Workers
	c.Setup = func(base *clustertest.Node) {
		n.Node = base
		cfg.Net, cfg.Members, cfg.Logger = base.Net, base.Members, base.Logger
		n.Engine = New(cfg)
		c.t.Cleanup(n.kill)
	}
	var seed *clustertest.Node
	if running := c.Nodes(); len(running) > 0 {
		seed = running[0]
	}
	c.Start(name, seed)
	return n
}

// leave takes the steps of a graceful leave.
func (n *node) leave() error { return n.leaveWithin(30 * time.Second) }

func (n *node) leaveWithin(limit time.Duration) error {
	defer n.kill()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	n.Members.SetLeaving()
	if err := errors.Join(n.Drain(ctx), n.Engine.Leave(ctx)); err != nil {
		return err
	}
	return n.Members.Leave(ctx)
}

// kill cuts the network first, so that the node goes without a word.
func (n *node) kill() {
	n.Kill()
	n.Close()
}

func (n *node) memoryTaken() int64 { return n.cfg.Memory - n.memory.Spare() }

// handlers counts those that run now.
func (n *node) handlers() int {
	var s inspect.Snapshot
	n.Inspect(context.Background(), inspect.Query{}, &s)
	return s.Load.Handlers
}

type drive = func(context.Context, cell.Job) error

// running is a job whose Run may not have returned.
type running struct {
	t        testing.TB
	done     chan struct{}
	report   cell.Report
	err      error
	job      cell.Job
	placed   chan struct{}
	end      chan struct{}
	progress atomic.Pointer[cell.Progress]
}

// start runs a job in the background. With a nil f, the test plays Drive's part
// through r.job, between r.await and r.finish.
func (c *cluster) start(options cell.Options, f drive) *running {
	return c.startOn(c.first, options, f)
}

func (c *cluster) startOn(n *node, options cell.Options, f drive) *running {
	r := &running{t: c.t, done: make(chan struct{}), placed: make(chan struct{}), end: make(chan struct{})}
	r.progress.Store(&cell.Progress{})
	if options.OnProgress == nil {
		options.OnProgress = func(p cell.Progress) { r.progress.Store(&p) }
	}
	spec := cell.Spec{App: c.app, Options: options, Drive: func(ctx context.Context, job cell.Job) error {
		r.job = job
		close(r.placed)
		if f != nil {
			return f(ctx, job)
		}
		select {
		case <-r.end:
		case <-ctx.Done():
		}
		return nil
	}}
	go func() {
		defer close(r.done)
		ctx, cancel := context.WithTimeout(c.t.Context(), patience)
		defer cancel()
		r.report, r.err = n.Run(ctx, spec)
	}()
	c.t.Cleanup(func() { <-r.done })
	return r
}

// await waits until the cells are placed.
func (r *running) await() *running {
	r.t.Helper()
	select {
	case <-r.placed:
	case <-r.done:
		r.t.Fatalf("the job did not start: %v", r.err)
	}
	return r
}

func (r *running) finish() cell.Report {
	r.t.Helper()
	close(r.end)
	return r.succeeds()
}

func (r *running) succeeds() cell.Report {
	r.t.Helper()
	<-r.done
	must(r.t, r.err)
	return r.report
}

// fails checks that the job ends with an error of the kind, unless that is nil,
// and with all the words.
func (r *running) fails(kind error, words ...string) {
	r.t.Helper()
	<-r.done
	wantError(r.t, r.err, kind, words...)
}

// settles waits until the nodes have the given numbers of cells.
func (r *running) settles(want map[string]int) {
	r.t.Helper()
	var got []cell.NodeReport
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the nodes are %+v, want the cells %v", got, want)
		}
	}()
	clustertest.Eventually(r.t, "the cells have settled", func() bool {
		got = r.progress.Load().Nodes
		matches := 0
		for _, n := range got {
			if cells, ok := want[n.Name]; ok && cells == n.Cells {
				matches++
			}
		}
		return matches == len(want)
	})
}

func (r *running) waitsFor(words string) {
	r.t.Helper()
	clustertest.Eventually(r.t, "the job waits for "+words, func() bool {
		return strings.Contains(r.progress.Load().Waiting, words)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("the error is %v, want one that is %v, with %q", err, kind, words)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			t.Fatalf("the error %q lacks %q", err, w)
		}
	}
}

type handler = func(*counter, cell.Context, cell.Message) error

// counter is a cell that counts its messages, and leaves the rest to a function.
type counter struct {
	handled uint64
	handle  handler
}

func (c *counter) Handle(ctx cell.Context, msg cell.Message) error {
	c.handled++
	if c.handle == nil {
		return nil
	}
	return c.handle(c, ctx, msg)
}

func (c *counter) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, c.handled), nil
}

func (c *counter) UnmarshalBinary(b []byte) error {
	c.handled = binary.LittleEndian.Uint64(b)
	return nil
}

// ranked is a counter with priorities.
type ranked struct {
	counter
	priority func(*counter, cell.Message) int
}

func (r *ranked) Priority(msg cell.Message) int { return r.priority(&r.counter, msg) }

// costed is a counter whose cost follows its count.
type costed struct {
	counter
	cost func(handled uint64) cell.Cost
}

func (c *costed) Cost() cell.Cost { return c.cost(c.handled) }

func appOf(plan cell.Plan) cell.App {
	return cell.App{Name: "test", Plan: func([]byte) (cell.Plan, error) { return plan, nil }}
}

// row is an app with one row of cells of the given size.
func row(cells int, bytes int64, newCell func(vnode.ID) cell.Cell) cell.App {
	return appOf(cell.Plan{
		Rows: 1, Cols: cells, New: newCell,
		Cost: func(vnode.ID) cell.Cost { return cell.Cost{Bytes: bytes, Work: 1} },
	})
}

func counting(handle handler) func(vnode.ID) cell.Cell {
	return func(vnode.ID) cell.Cell { return &counter{handle: handle} }
}

// tellCount answers every message with the number handled so far, as the tag.
func tellCount(c *counter, ctx cell.Context, _ cell.Message) error {
	ctx.Send(cell.Driver, int(c.handled), nil)
	return nil
}

// checkCounts checks that all of a job's tellCount cells have had count messages,
// the one that it sends included.
func (r *running) checkCounts(cells, count int) {
	r.t.Helper()
	ctx := r.t.Context()
	missing := vnode.Range(0, vnode.ID(cells))
	must(r.t, r.job.Multicast(ctx, missing, 0, nil))
	for !missing.Empty() {
		msg, err := r.job.Recv(ctx)
		must(r.t, err)
		if msg.Tag != count || !missing.Contains(msg.From) {
			r.t.Fatalf("cell %d has counted %d, want %d from one of %v", msg.From, msg.Tag, count, missing)
		}
		missing = missing.Subtract(vnode.Of(msg.From))
	}
}

// poke sends cell 0 a message, and waits until all is quiet.
func poke(ctx context.Context, job cell.Job) error {
	if err := job.Send(ctx, 0, 0, nil); err != nil {
		return err
	}
	return job.Quiet(ctx)
}
