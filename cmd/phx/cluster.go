package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/phx-grid/phx/internal/control"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/phoenix"
)

const seedEnv = "PHX_SEED"

// access is what it takes to get into a cluster. With no seeds, it founds one.
type access struct {
	seeds []string
	token token.Token
}

// seedList returns the seeds from --seed, or else from the environment.
func (c *cli) seedList() []string {
	list := os.Getenv(seedEnv)
	if len(c.seeds) > 0 {
		list = strings.Join(c.seeds, ",")
	}
	return strings.Fields(strings.ReplaceAll(list, ",", " "))
}

// existingCluster returns the access to the cluster that the seeds are in.
func (c *cli) existingCluster() (access, error) {
	seeds := c.seedList()
	if len(seeds) == 0 {
		return access{}, usageError{errors.New("no cluster given: pass --seed host:port of any member, or set " + seedEnv)}
	}
	t, err := token.Find(c.tokenFile)
	return access{seeds, t}, err
}

// explain adds what only the command knows to an error from the cluster.
func (a access) explain(err error) error {
	if errors.Is(err, phoenix.ErrToken) {
		return fmt.Errorf("the cluster at %s does not accept the token from %s: %s",
			strings.Join(a.seeds, ", "), a.token.Source, token.Advice)
	}
	return err
}

// ask has question put to the cluster without joining it, and prints the result.
func (c *cli) ask(ctx context.Context, question func(context.Context, control.Client) (result, error)) error {
	a, err := c.existingCluster()
	if err != nil {
		return err
	}
	r, err := question(ctx, control.Client{Seeds: a.seeds, Token: a.token.Secret})
	if err != nil {
		return a.explain(err)
	}
	return c.print(r)
}
