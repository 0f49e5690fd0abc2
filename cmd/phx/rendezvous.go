package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery/dht"
)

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
