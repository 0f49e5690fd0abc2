package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/benchmark"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// benchGrace is what a measurement may take beyond its own time: for the search for
// a path, and for a slow one to carry what has been sent.
const benchGrace = 2 * time.Minute

func (c *cli) benchCommand() *cobra.Command {
	var f nodeFlags
	each := time.Second
	cmd := &cobra.Command{
		Use:   "bench [NAME]",
		Short: "Measure the latency, bandwidth and rate of messages",
		Long: `Measure the latency, bandwidth and rate of messages, through Send and Recv,
and the latency between cells.

Without a name, it starts a second process on this machine. With one, it joins
the cluster as a node without workers, and measures the way to that member.`,
		Example: "  phx bench\n  phx bench --links tcp\n  phx bench laptop --seed host:7470",
		Args:    cobra.MaximumNArgs(1),
		RunE: stoppableVerb(func(stop *stopper, args []string) error {
			return c.bench(stop, f, args, each)
		}),
	}
	flags := cmd.Flags()
	f.registerNetwork(flags)
	flags.Var(timeout(&each), "time", "how long each of the eight measurements takes")
	return cmd
}

// bench makes a cluster of its own, unless args names a member.
func (c *cli) bench(stop *stopper, f nodeFlags, args []string, each time.Duration) (err error) {
	cluster := bootstrap.Private()
	switch f.Workers = node.NoWorkers; {
	case len(args) == 1:
		if cluster, err = c.clusterToUse(stop.gently); err != nil {
			return err
		}
	case len(c.seeds) > 0 || c.byName():
		return usageError{errors.New("name the member to measure the way to: `phx status` lists them")}
	default:
		f.Listen, f.Name = cmp.Or(f.Listen, bootstrap.Loopback), "bench"
	}
	n, err := c.startNode(stop.gently, cluster, f)
	if err != nil {
		return err
	}
	defer n.Close()
	if len(args) == 1 {
		return cmp.Or(c.measure(stop.gently, n, args[0], each), leaveCluster(context.Background(), stop, n))
	}
	return c.withLocalWorkers(stop, n, f, 1, func(int) error { return c.measure(stop.gently, n, localName(n, 0), each) })
}

func (c *cli) measure(ctx context.Context, n *node.Node, name string, each time.Duration) (err error) {
	interrupted := ctx
	ctx, cancel := context.WithTimeout(ctx, 11*each+benchGrace)
	defer cancel()
	defer func() {
		if err != nil && interrupted.Err() != nil {
			err = errors.New("interrupted")
		}
	}()
	n.Membership().Await(ctx, 3*time.Second, func(present []discovery.Member) bool {
		return slices.ContainsFunc(present, func(m discovery.Member) bool { return m.Name == name })
	})
	path, err := n.Control().Ping(ctx, name)
	if err != nil {
		return err
	}
	if path.Hops == 0 {
		return usageError{fmt.Errorf("%s is this process: name another member", name)}
	}
	far, err := control.Find(n.Membership().Members(), name)
	if err != nil {
		return err
	}
	ends := []peer.ID{n.Net().ID(), far.ID}
	runOn := func(ctx context.Context, spec cell.Spec, nodes int) (cell.Report, error) {
		return n.Engine().RunWith(ctx, spec, engine.RunOptions{Only: ends[:nodes]})
	}
	spaceName := "phx bench " + rand.Text()
	space, err := n.Space(spaceName)
	if err != nil {
		return err
	}
	if err := n.Control().Bench(ctx, far.ID, spaceName); err != nil {
		return err
	}
	figures, err := benchmark.Measure(ctx, space, runOn, each)
	if err != nil {
		return fmt.Errorf("measure the way to %s: %w", name, err)
	}
	return c.print(benchResult{path.Path[path.Hops], path.Link, path.Hops, figures})
}

type benchResult struct {
	To   string `json:"to"`
	Link string `json:"link"`
	Hops int    `json:"hops"`
	benchmark.Figures
}

func (r benchResult) text() string {
	way := "over " + r.Link
	if r.Hops > 1 {
		way = fmt.Sprintf("relayed, in %d hops", r.Hops)
	}
	return fmt.Sprintf(`to %s, %s:
  round trip of 8 bytes     %.2f µs
  stream of 1 MiB messages  %.1f MB/s
  stream of 64 bytes each   %s messages/s
  round trip beside 1 MiB   %.0f µs in the median, %.0f µs at the 99th percentile
  round trip between cells  %.2f µs
  cell to cell in a process %.2f µs a message
  round trip of a Put       %.2f µs
  stream of 1 MiB Puts      %.1f MB/s
`, r.To, way, r.RTTMicros, r.MBPerSecond, humanize.Comma(int64(r.MessagesPerSecond)), r.BusyP50Micros, r.BusyP99Micros,
		r.CellRTTMicros, r.LocalCellMicros, r.PutRTTMicros, r.PutMBPerSecond)
}
