package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/admin/ui"
	"github.com/phx-grid/phx/internal/node"
)

const uiListenUsage = "where to serve the dashboard (default: " + ui.DefaultAddr + ", or else a free port)"

func (c *cli) listenForUI(addr string) (*ui.Listener, error) {
	if addr == defaultUIAddr {
		addr = ""
	}
	l, err := ui.Listen(addr)
	if err == nil && l.Public() {
		c.console.printf("the dashboard has no password: whoever can reach %s sees the cluster's nodes and jobs", l.Addr())
	}
	return l, err
}

func (c *cli) uiCommand() *cobra.Command {
	var addr string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live dashboard of the cluster",
		Long: `Serve a live, read-only page about the cluster, until Ctrl-C: its links, the queue,
each job's rate, cells and end, each node's load, and why a stalled job waits.

It is no member. If its seed goes, it asks another member.`,
		Example: "  phx ui --seed host:7470\n  phx run lu --n 16384 --local 4 --ui",
		Args:    noArgs,
		RunE: stoppableVerb(func(stop *stopper, _ []string) error {
			cluster, err := c.clusterToAsk(stop.gently)
			if err != nil {
				return err
			}
			// A wrong seed or token is told here, and not on a page.
			asker := &control.Follower{Client: cluster.Client()}
			first, cancel := context.WithTimeout(stop.gently, answerTimeout)
			defer cancel()
			if _, err := asker.Inspect(first, inspect.Query{}); err != nil {
				return cluster.Explain(err)
			}
			l, err := c.listenForUI(addr)
			if err != nil {
				return err
			}
			defer ui.Serve(l, asker, "").Close("phx ui was stopped, so this is no longer live.")
			if err := c.print(uiResult{l.URL()}); err != nil {
				return err
			}
			<-stop.gently.Done()
			return nil
		}),
	}
	cmd.Flags().Var(httpAddr(&addr), "listen", uiListenUsage)
	return cmd
}

type uiResult struct {
	URL string `json:"url"`
}

func (r uiResult) text() string { return "The dashboard is at " + r.URL + "\n" }

// withDashboard serves the dashboard of a verb's own node on l while job runs, and then
// tells open pages the outcome. Without a listener it only runs job.
func (c *cli) withDashboard(l *ui.Listener, n *node.Node, job func() error) error {
	if l == nil {
		return job()
	}
	defer ui.Serve(l, n.Control(), n.Config().JobID).CloseAfterJob()
	c.console.printf("dashboard: %s", l.URL())
	return job()
}
