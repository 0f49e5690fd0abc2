package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/benchmark"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
)

// benchGrace is what a measurement may take beyond its own time: for the search for
// a path, and for a slow one to carry what has been sent.
const benchGrace = 2 * time.Minute

func (c *cli) benchCommand() *cobra.Command {
	var f nodeFlags
	each := timeout(time.Second)
	cmd := &cobra.Command{
		Use:   "bench [NAME]",
		Short: "Measure the latency, bandwidth and rate of messages",
		Long: `Measure the latency, bandwidth and rate of messages, through Send and Recv.

Without a name, it starts a second process on this machine. With one, it joins
the cluster as a node without workers, and measures the way to that member.`,
		Example: "  phx bench\n  phx bench --links tcp\n  phx bench laptop --seed host:7470",
		Args:    cobra.MaximumNArgs(1),
		RunE: verb(func(ctx context.Context, args []string) error {
			stop, release := stopOnSignals(ctx)
			defer release()
			f.workers = count{0, true}
			if len(args) == 1 {
				return c.benchMember(stop, f, args[0], time.Duration(each))
			}
			return c.benchLocally(stop, f, time.Duration(each))
		}),
	}
	flags := cmd.Flags()
	f.registerNetwork(flags)
	flags.Var(&each, "time", "how long each of the four measurements takes")
	return cmd
}

func (c *cli) benchMember(stop *stopper, f nodeFlags, name string, each time.Duration) error {
	a, err := c.existingCluster()
	if err != nil {
		return err
	}
	n, err := c.startNode(stop.gently, f, a, discovery.Guest, nil)
	if err != nil {
		return err
	}
	err = c.measure(stop.gently, n, f, a, name, each)
	return cmp.Or(err, leaveCluster(stop, n))
}

// benchLocally makes a cluster of its own, with a token that nobody else has.
func (c *cli) benchLocally(stop *stopper, f nodeFlags, each time.Duration) error {
	if len(c.seeds) > 0 || c.byName() {
		return usageError{errors.New("name the member to measure the way to: `phx status` lists them")}
	}
	a := access{token: token.Token{Secret: token.New()}}
	f.listen, f.name = cmp.Or(f.listen, "127.0.0.1:0"), "bench"
	n, err := c.startNode(stop.gently, f, a, discovery.Guest, nil)
	if err != nil {
		return err
	}
	defer n.Close()
	other, err := c.startLocalWorkers(stop, &runFlags{node: f, local: count{1, true}}, n, f.listen, a.token)
	if err != nil {
		return err
	}
	defer other.dismiss(stop)
	return c.measure(stop.gently, n, f, a, localName(n, 0), each)
}

func (c *cli) measure(ctx context.Context, n *node.Node, f nodeFlags, a access, name string, each time.Duration) (err error) {
	interrupted := ctx
	ctx, cancel := context.WithTimeout(ctx, 5*each+benchGrace)
	defer cancel()
	defer func() {
		if err != nil && interrupted.Err() != nil {
			err = errors.New("interrupted")
		}
	}()
	// Asked through this node, a ping settles the path from here.
	own := control.Client{Seeds: []string{localAddr(f.listen, n.Addr())}, Token: a.token.Secret, Links: f.links}
	awaitMember(ctx, n, name)
	path, err := own.Ping(ctx, name)
	if err != nil {
		return err
	}
	if path.Hops == 0 {
		return usageError{fmt.Errorf("%s is this process: name another member", name)}
	}
	spaceName := "phx bench " + rand.Text()
	space, err := n.Space(spaceName)
	if err != nil {
		return err
	}
	if err := own.Bench(ctx, name, spaceName); err != nil {
		return err
	}
	figures, err := benchmark.Measure(ctx, space, each)
	if err != nil {
		return fmt.Errorf("measure the way to %s: %w", name, err)
	}
	return c.print(benchResult{path.Path[path.Hops], path.Link, path.Hops, figures})
}

// awaitMember gives a node that has just joined a moment to hear of a member.
func awaitMember(ctx context.Context, n *node.Node, name string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for m := range n.Watch(ctx) {
		if m.Name == name {
			return
		}
	}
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
`, r.To, way, r.RTTMicros, r.MBPerSecond, humanize.Comma(int64(r.MessagesPerSecond)), r.BusyP50Micros, r.BusyP99Micros)
}
