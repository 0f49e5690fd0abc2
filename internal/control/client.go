package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/overlay"
)

// Client asks a cluster through the first of its seeds that answers.
type Client struct {
	Seeds []string
	Token string
	// Links limits the kinds of link. The default is all.
	Links []string
}

// Status returns the cluster as the seed sees it.
func (c Client) Status(ctx context.Context) (Status, error) {
	ans, err := c.ask(ctx, request{Verb: verbStatus})
	if err != nil {
		return Status{}, err
	}
	if ans.Status == nil {
		return Status{}, errors.New("the seed's answer has no status")
	}
	return *ans.Status, nil
}

// Leave tells the member with this name or ID to leave, and waits until it has.
func (c Client) Leave(ctx context.Context, name string) error {
	_, err := c.ask(ctx, request{verbLeave, name})
	return err
}

// Cancel ends a job.
func (c Client) Cancel(ctx context.Context, job string) error {
	_, err := c.ask(ctx, request{verbCancel, job})
	return err
}

func (c Client) ask(ctx context.Context, req request) (answer, error) {
	failure := errors.New("no seed to ask")
	for i, seed := range c.Seeds {
		data, err := overlay.Ask(ctx, overlay.AskConfig{Token: c.Token, Links: c.Links}, seed, encode(req))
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
