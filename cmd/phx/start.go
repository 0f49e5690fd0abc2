package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery/dht"
	"github.com/phx-grid/phx/internal/admin/launch"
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

type tokenResult struct {
	Token  string `json:"token"`
	Source string `json:"source"`
}

func (r tokenResult) text() string { return r.Token + "\n" }

func (c *cli) tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Print the cluster's token",
		Long: `Print the token that phx uses on this machine.

It comes from --token-file, else $PHX_TOKEN, else phx/token in your config
folder. Whoever has it can join the cluster, see its data and run jobs on it.`,
		Example: "  PHX_TOKEN=$(ssh host phx token) phx join --seed host",
		Args:    noArgs,
		RunE: verb(func(context.Context, []string) error {
			t, err := token.Find(c.tokenFile)
			if errors.Is(err, token.ErrMissing) {
				return fmt.Errorf("%w here: `phx start` makes one, and a member's machine has that of its cluster", token.ErrMissing)
			}
			if err != nil {
				return err
			}
			return c.print(tokenResult{t.Secret, t.Source})
		}),
	}
}

type rendezvousResult struct {
	Addr string `json:"addr"`
}

func (r rendezvousResult) text() string {
	return fmt.Sprintf("The rendezvous is up. Found or join a cluster with:\n\n    phx join --dht %s --cluster NAME\n\n", r.Addr)
}

func (c *cli) rendezvousCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "rendezvous",
		Short: "Run a standing node at which clusters are found by name",
		Long: `Run a standing node at which clusters are found by name.

It is a member of no cluster, needs no token, and may restart at any time.
With --dht it is joined to other rendezvous nodes, and any of them will do.`,
		Example: "  phx rendezvous\n  phx rendezvous --listen :7471 --dht other:7471",
		Args:    noArgs,
		RunE: stoppableVerb(func(stop *stopper, _ []string) error {
			if len(c.seeds) > 0 || c.cluster != "" {
				return usageError{errors.New("a rendezvous serves every cluster, and takes no --seed or --cluster: name other rendezvous nodes with --dht")}
			}
			server, err := dht.Serve(stop.gently, dht.ServerConfig{Listen: listen, Peers: splitList(c.dht...), Logger: c.logger()})
			if err != nil {
				return err
			}
			if err = c.print(rendezvousResult{server.Addr()}); err == nil {
				<-stop.gently.Done()
			}
			return errors.Join(err, server.Close())
		}),
	}
	cmd.Flags().StringVar(&listen, "listen", "", "`host:port` for TCP (default: every interface, port 7471)")
	return cmd
}
