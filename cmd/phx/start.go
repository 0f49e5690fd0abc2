package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/token"
)

func (c *cli) startCommand() *cobra.Command {
	var f nodeFlags
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Found a cluster, and print the line that joins it",
		Long: `Found a cluster, and print the line that joins it.

The founder is a member like any other: it works on jobs, and it may leave.
If you have no token yet, one is made for you; see phx token.

With --dht and --cluster, a cluster that already has the name is joined.`,
		Example: "  phx start\n  phx start --workers 0 --listen :7470   # on a login node: relay only",
		Args:    noArgs,
		RunE: stoppableVerb(func(stop *stopper, _ []string) error {
			if len(c.seeds) > 0 {
				return usageError{errors.New("start founds a new cluster: use `phx join` with --seed")}
			}
			named, err := c.namedCluster()
			if err != nil {
				return err
			}
			t, err := token.FindOrCreate(c.tokenFile)
			if err != nil {
				return err
			}
			return c.serve(stop, bootstrap.Cluster{Named: named, Token: t}, f, false)
		}),
	}
	f.registerHost(cmd.Flags())
	return cmd
}
