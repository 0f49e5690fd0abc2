package launch

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/host"
	phxnode "github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/routing/link"
)

// StartRelay starts the launcher's own node, and completes cfg with it. o has the
// flags that are meant for the hosts, of which the relay heeds only a few.
func (cfg *Config) StartRelay(ctx context.Context, cluster bootstrap.Cluster, o bootstrap.Options) (*phxnode.Node, error) {
	cluster.Named, cfg.Token, cfg.Seeds = nil, cluster.Token.Secret, cluster.Seeds
	own := bootstrap.Options{Notef: o.Notef, Config: phxnode.Config{
		Listen: bootstrap.CallerListen(o.Listen), Workers: phxnode.NoWorkers, LeaveTimeout: 5 * time.Second, SeedWait: o.SeedWait, Logger: o.Logger,
	}}
	relay, err := cluster.Start(ctx, own)
	cfg.SeedReached = err == nil && !cluster.IsNew()
	if link.Unanswered(err) && ctx.Err() == nil {
		o.Notef("no seed answers this machine, so the hosts will try")
		relay, err = bootstrap.Cluster{Token: cluster.Token}.Start(ctx, own)
	}
	if err != nil {
		return nil, err
	}
	cfg.RelayAddr, _ = host.ChildAddrs(relay.Net().Bound())
	cfg.RelayName, cfg.Members = relay.Name(), relay.Membership().Members
	return relay, nil
}
