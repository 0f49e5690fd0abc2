package main

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/internal/admin/demo"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/local"
	"github.com/phx-grid/phx/vnode/cell"
)

// demoZone stands in for the host's name, which a screenshot should not give away.
const demoZone = "demo"

func (c *cli) demoCommand() *cobra.Command {
	d := demo.Demo{Duration: demo.DefaultDuration}
	var listen string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a job survive nodes that join, leave and crash",
		Long: `Solve a linear system on a cluster of processes on this machine, while some of them
join, one leaves and one is killed. The terminal tells the story, the dashboard
shows it, and the solution is verified.

Each node is held to a fixed rate, as if it were a small machine of its own. The
cluster is on loopback, has a token of its own, and leaves nothing behind.`,
		Example: "  phx demo\n  phx demo --duration 3m",
		Args:    noArgs,
	}
	cmd.RunE = stoppableVerb(func(stop *stopper, _ []string) error {
		switch {
		case cmd.Flags().Changed("n") && d.N < demo.MinOrder:
			return usageError{fmt.Errorf("--n must be at least %d, so that every node gets cells", demo.MinOrder)}
		case d.Duration < demo.MinDuration:
			return usageError{fmt.Errorf("--duration must be at least %v, so that there is time for a crash", demo.MinDuration)}
		}
		err := c.demo(stop, d, listen)
		if err != nil && stop.gently.Err() != nil {
			return errInterrupted
		}
		return err
	})
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("log-level") { // the script tells all that there is to warn of
			c.logLevel = logLevel(slog.LevelError)
		}
	}
	flags := cmd.Flags()
	flags.Var(timeout(&d.Duration), "duration", "about how long the job is to take")
	flags.Var(count(&d.N), "n", "solve N equations (default: chosen for this machine)")
	flags.Var(httpAddr(&listen), "listen", uiListenUsage)
	cmd.AddCommand(c.demoNodeCommand())
	return cmd
}

func (c *cli) demo(stop *stopper, d demo.Demo, listen string) error {
	go machine.TuneHeap(stop.now)
	page, err := c.listenForUI(listen)
	if err != nil {
		return err
	}
	defer page.Close()
	view := newProgressView(c.console, "")
	d.OnProgress = view.onProgress
	d.OnEvent = func(p cell.Progress, line string) { view.printEvent(p, "> %s", line) }
	if d.Size, err = demo.Measure(stop.gently, d.N, d.Duration); err != nil {
		return fmt.Errorf("measure this machine: %w", err)
	}
	cluster := bootstrap.Private()
	own := demoNodeFlags(node.NoWorkers)
	own.JobID = engine.NewJobID(lu.App.Name)
	if d.Driver, err = c.startNode(stop.gently, cluster, own); err != nil {
		return err
	}
	defer d.Driver.Close()
	d.Workers = &local.Workers{Token: cluster.Token.Secret, Log: c.console, Quiet: true}
	defer d.Workers.Close(stop.now, 0) // they need no leave, as their cluster ends with them
	d.Command = func(links string, span time.Duration) []string {
		return []string{
			"demo", "node", "--json", "--seed", d.Driver.Addr(), "--links", links,
			"--rate", fmt.Sprint(d.Rate), "--for", span.String(), "--log-level", c.logLevel.String(),
		}
	}
	return c.withDashboard(page, d.Driver, func() error {
		c.console.printf("solving %s equations (%s) on nodes that are each a process, held to %s",
			humanize.Comma(int64(d.N)), humanize.IBytes(uint64(8*d.N*d.N)), humanize.SIWithDigits(d.Rate, 0, "FLOP/s"))
		var solved *lu.Result
		err := c.recorded(stop.gently, d.Driver, history.Job{ID: own.JobID, App: lu.App.Name}, func() (err error) {
			solved, err = checkSolution(d.Run(stop.gently))
			return err
		})
		view.close()
		return c.printSolution(solved, err)
	})
}

func demoNodeFlags(workers int) (f nodeFlags) {
	f.Name, f.Zone, f.Listen, f.Workers, f.NoExec = "demo", demoZone, bootstrap.Loopback, workers, true
	return f
}

// demoNodeCommand is what the demo's worker processes run.
func (c *cli) demoNodeCommand() *cobra.Command {
	var rate float64
	var span time.Duration
	f := demoNodeFlags(1)
	cmd := &cobra.Command{
		Use:    "node",
		Hidden: true,
		Args:   noArgs,
		RunE: stoppableVerb(func(stop *stopper, _ []string) error {
			cluster, err := c.existingCluster()
			if err != nil {
				return err
			}
			apps = []cell.App{demo.Paced(rate, span)}
			return c.serve(stop, cluster, f, true)
		}),
	}
	cmd.Flags().StringVar(&f.Name, "name", "", "the node's name")
	cmd.Flags().Var(linkKinds(&f.Links), "links", "kinds of link to use")
	cmd.Flags().Float64Var(&rate, "rate", 0, "FLOP a second")
	cmd.Flags().DurationVar(&span, "for", 0, "how long the rate holds")
	return cmd
}
