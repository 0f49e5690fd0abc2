package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Client asks a cluster through the first of its seeds that answers.
type Client struct {
	Seeds []string
	Token string
	// Links limits the kinds of link. The default is all.
	Links []string
	// Network, if set, takes the place of the machine's sockets.
	Network link.Network
}

// Status returns the cluster as the seed sees it.
func (c Client) Status(ctx context.Context) (Status, error) {
	return ask(ctx, c, askStatus, statusQuery{})
}

// StatusWithLoads is Status with each member's version and load, for which the seed asks them all.
func (c Client) StatusWithLoads(ctx context.Context) (Status, error) {
	return ask(ctx, c, askStatus, statusQuery{Loads: true})
}

// Jobs lists the cluster's jobs in the order of their starts, also those that have ended.
func (c Client) Jobs(ctx context.Context) ([]ListedJob, error) {
	reply, err := ask(ctx, c, askJobs, rpc.None{})
	return reply.list(time.Now()), err
}

// Routes returns the seed's present routes. It opens no link.
func (c Client) Routes(ctx context.Context) (Routes, error) {
	return ask(ctx, c, askRoutes, rpc.None{})
}

// Inspect has the seed gather the snapshots of all members; see [Server.Inspect].
func (c Client) Inspect(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	return ask(ctx, c, askInspect, q)
}

// Ping has the seed find its shortest path to the member with this name or ID,
// and exchange a message with it.
func (c Client) Ping(ctx context.Context, name string) (Path, error) {
	return ask(ctx, c, askPing, name)
}

// DialBack has every member dial the endpoint id at addrs.
func (c Client) DialBack(ctx context.Context, id peer.ID, addrs []string) (Reach, error) {
	return ask(ctx, c, askDialBack, endpoint{id, addrs})
}

// Leave tells the member with this name or ID to leave, and waits until it has.
func (c Client) Leave(ctx context.Context, name string) error {
	_, err := ask(ctx, c, askLeave, name)
	return err
}

// Cancel ends a job.
func (c Client) Cancel(ctx context.Context, job string) error {
	_, err := ask(ctx, c, askCancel, job)
	return err
}

// Pause frees a job's cores, or with paused false gives them back.
func (c Client) Pause(ctx context.Context, job string, paused bool) error {
	_, err := ask(ctx, c, askPause, pauseRequest{job, paused})
	return err
}

// Stop ends the cluster, and returns what has become of each member, by name.
func (c Client) Stop(ctx context.Context) ([]StopResult, error) {
	return ask(ctx, c, askStop, rpc.None{})
}

func ask[Request, Reply any](ctx context.Context, c Client, m rpc.Method[Request, Reply], req Request) (Reply, error) {
	return m.CallFromOutside(req, func(request []byte) ([]byte, error) {
		failure := errors.New("no seed to ask")
		for i, seed := range c.Seeds {
			reply, err := routing.Ask(ctx, link.Config{Token: c.Token, Kinds: c.Links, Network: c.Network}, seed, request)
			switch {
			case err == nil || ctx.Err() != nil:
				return reply, err
			case i == 0:
				failure = err
			default:
				failure = fmt.Errorf("%w; %w", failure, err)
			}
		}
		return nil, failure
	})
}
