package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
)

func (c *cli) joinCommand() *cobra.Command {
	var node nodeFlags
	var tethered bool
	cmd := &cobra.Command{
		Use:   "join --seed host:port",
		Short: "Join a cluster, and take a share of its jobs",
		Long: `Join a cluster, and take a share of its running and later jobs.

With --dht and --cluster in place of --seed, the cluster is found by name at a
phx rendezvous, and founded if nobody is there.

Ctrl-C, SIGTERM and SIGHUP hand the node's work to the others and exit with 0.
A second Ctrl-C or SIGTERM stops the node at once, as --leave-timeout does in the
end. The others then see it fail, and its jobs go back to their last checkpoint.`,
		Example: "  phx join --seed host:7470\n  phx join --seed a,b --workers 4 --memory 8G\n  phx join --dht host:7471 --cluster lab",
		Args:    cobra.NoArgs,
		RunE: verb(func(ctx context.Context, _ []string) error {
			stop, release := stopOnSignals(ctx)
			defer release()
			a, err := c.existingCluster()
			if err != nil {
				return err
			}
			if tethered {
				go followTether(os.Stdin, stop)
				return c.serve(stop, node, a, discovery.Guest, io.Discard)
			}
			return c.serve(stop, node, a, discovery.Host, c.console)
		}),
	}
	node.register(cmd.Flags())
	cmd.Flags().BoolVar(&tethered, tetherFlag, false, "be a worker of run --local")
	cmd.Flags().Lookup(tetherFlag).Hidden = true
	return cmd
}
