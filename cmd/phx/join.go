package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/launch"
	"github.com/phx-grid/phx/internal/token"
)

// localFlag is the hidden flag that makes a `phx join` a worker of package local.
const localFlag = "local-worker"

func (c *cli) joinCommand() *cobra.Command {
	var f nodeFlags
	var isLocal bool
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
		RunE: stoppableVerb(func(stop *stopper, _ []string) error {
			cluster, err := c.existingCluster()
			if errors.Is(err, token.ErrMissing) && len(cluster.Seeds) > 0 {
				cluster.Token, err = cluster.FirstToken(stop.gently, c.nodeOptions(f), c.tokenFile)
			}
			if stop.gently.Err() != nil {
				return nil // told to leave before it had joined
			}
			if err != nil {
				return err
			}
			if f.Scratch != "" {
				defer launch.LockFolder(f.Scratch)()
				go func() {
					if !launch.Released(os.Stdin) {
						stop.request()
					}
				}()
			}
			return c.serve(stop, cluster, f, isLocal)
		}),
	}
	f.registerHost(cmd.Flags())
	cmd.Flags().BoolVar(&isLocal, localFlag, false, "be a worker of run --local")
	cmd.Flags().Lookup(localFlag).Hidden = true
	cmd.Flags().StringVar(&f.Scratch, launch.NodeFlag, "", "be a node of phx launch, which has this folder")
	cmd.Flags().Lookup(launch.NodeFlag).Hidden = true
	return cmd
}
