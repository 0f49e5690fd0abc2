package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/launch"
	"github.com/phx-grid/phx/internal/token"
)

func (c *cli) joinCommand() *cobra.Command {
	var node nodeFlags
	var tethered bool
	cmd := &cobra.Command{
		Use:   "join --seed host:port",
		Short: "Join a cluster, and take a share of its jobs",
		Long: `Join a cluster, and take a share of its running and later jobs.

A node that finds itself to be the seed founds the cluster, and the others wait
for it. So a batch scheduler can run one and the same command everywhere.

With --dht and --cluster in place of --seed, the cluster is found by name at a
phx rendezvous, and founded if nobody is there.

Ctrl-C, SIGTERM and SIGHUP hand the node's work to the others and exit with 0.
A second Ctrl-C or SIGTERM stops the node at once, as --leave-timeout does in the
end. The others then see it fail, and its jobs go back to their last checkpoint.`,
		Example: "  phx join --seed host:7470\n  phx join --seed a,b --workers 4 --memory 8G\n  phx join --dht host:7471 --cluster lab",
		Args:    noArgs,
		RunE: verb(func(ctx context.Context, _ []string) error {
			stop, release := stopOnSignals(ctx)
			defer release()
			a, err := c.existingCluster()
			if errors.Is(err, token.ErrMissing) && len(a.seeds) > 0 {
				a.token, err = c.firstToken(stop.gently, node, a.seeds)
			}
			if stop.gently.Err() != nil {
				return nil // told to leave before it had joined
			}
			if err != nil {
				return err
			}
			if node.scratch != "" {
				defer launch.LockFolder(node.scratch)()
				go func() {
					if !launch.Released(os.Stdin) {
						stop.request()
					}
				}()
			}
			if tethered {
				go followTether(os.Stdin, stop)
				return c.serve(stop, node, a, discovery.Guest, io.Discard)
			}
			return c.serve(stop, node, a, discovery.Host, c.console)
		}),
	}
	node.registerHost(cmd.Flags())
	cmd.Flags().BoolVar(&tethered, tetherFlag, false, "be a worker of run --local")
	cmd.Flags().Lookup(tetherFlag).Hidden = true
	cmd.Flags().StringVar(&node.scratch, launch.NodeFlag, "", "be a node of phx launch, which has this folder")
	cmd.Flags().Lookup(launch.NodeFlag).Hidden = true
	return cmd
}
