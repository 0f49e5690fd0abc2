package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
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
	ans, err := c.ask(ctx, request{Verb: verbStatus})
	return required(ans.Status, err)
}

// Routes returns the seed's present routes. It opens no link.
func (c Client) Routes(ctx context.Context) (Routes, error) {
	ans, err := c.ask(ctx, request{Verb: verbRoutes})
	return required(ans.Routes, err)
}

// Ping has the seed find its shortest path to the member with this name or ID,
// and exchange a message with it.
func (c Client) Ping(ctx context.Context, name string) (Path, error) {
	ans, err := c.ask(ctx, request{Verb: verbPing, Target: name})
	return required(ans.Path, err)
}

// DialBack has every member dial the endpoint id at addrs.
func (c Client) DialBack(ctx context.Context, id peer.ID, addrs []string) (Reach, error) {
	ans, err := c.ask(ctx, request{Verb: verbDialBack, Endpoint: &endpoint{id, addrs}})
	return ans.Reach, err
}

func required[T Status | Routes | Path | inspect.Cluster](part *T, err error) (none T, _ error) {
	switch {
	case err != nil:
		return none, err
	case part == nil:
		return none, errors.New("the seed's answer is empty: run the same version of phx everywhere")
	}
	return *part, nil
}

// Leave tells the member with this name or ID to leave, and waits until it has.
func (c Client) Leave(ctx context.Context, name string) error {
	_, err := c.ask(ctx, request{Verb: verbLeave, Target: name})
	return err
}

// Cancel ends a job.
func (c Client) Cancel(ctx context.Context, job string) error {
	_, err := c.ask(ctx, request{Verb: verbCancel, Target: job})
	return err
}

// Stop ends the cluster, and returns what has become of each member, by name.
func (c Client) Stop(ctx context.Context) ([]Fate, error) {
	ans, err := c.ask(ctx, request{Verb: verbStop})
	return ans.Fates, err
}

func (c Client) ask(ctx context.Context, req request) (answer, error) {
	failure := errors.New("no seed to ask")
	for i, seed := range c.Seeds {
		data, err := overlay.Ask(ctx, overlay.AskConfig{Token: c.Token, Links: c.Links, Network: c.Network}, seed, encode(req))
		switch {
		case err == nil:
			var ans answer
			if err := json.Unmarshal(data, &ans); err != nil {
				return answer{}, fmt.Errorf("read the answer of %s: %w", seed, err)
			}
			return ans, ans.err()
		case ctx.Err() != nil:
			return answer{}, err
		case i == 0:
			failure = err
		default:
			failure = fmt.Errorf("%w; %w", failure, err)
		}
	}
	return answer{}, failure
}
