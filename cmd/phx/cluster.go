package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/phx-grid/phx/discovery/dht"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/phoenix"
)

const seedEnv = "PHX_SEED"

// access is what it takes to get into a cluster. With neither seeds nor a name, it
// founds one.
type access struct {
	seeds []string
	named *dht.Cluster
	token token.Token
}

// splitList takes apart values that are separated by commas or blanks.
func splitList(values ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(values, ","), ",", " "))
}

// seedList returns the seeds from --seed, or else from the environment.
func (c *cli) seedList() []string {
	if len(c.seeds) > 0 {
		return splitList(c.seeds...)
	}
	return splitList(os.Getenv(seedEnv))
}

// byName reports whether the command line tries to name a cluster.
func (c *cli) byName() bool { return len(c.dht) > 0 || c.cluster != "" }

// namedCluster returns the cluster of --dht and --cluster, or nil without them.
func (c *cli) namedCluster() (*dht.Cluster, error) {
	rendezvous := splitList(c.dht...)
	switch {
	case !c.byName():
		return nil, nil
	case len(rendezvous) == 0:
		return nil, usageError{errors.New("--cluster needs --dht host:port, the address of a `phx rendezvous`")}
	case c.cluster == "":
		return nil, usageError{errors.New("--dht needs --cluster NAME, the cluster to find there")}
	case len(c.seeds) > 0:
		return nil, usageError{errors.New("give --seed or --dht, not both")}
	}
	return &dht.Cluster{Name: c.cluster, Rendezvous: rendezvous}, nil
}

// existingCluster returns the access to the cluster that is named, or that the
// seeds are in.
func (c *cli) existingCluster() (a access, err error) {
	if a.named, err = c.namedCluster(); err != nil {
		return access{}, err
	}
	if a.named == nil {
		if a.seeds = c.seedList(); len(a.seeds) == 0 {
			return access{}, usageError{errors.New("no cluster given: pass --seed host:port of any member, set " + seedEnv + ", or pass --dht and --cluster")}
		}
	}
	a.token, err = token.Find(c.tokenFile)
	return a, err
}

// clusterToAsk is existingCluster for a verb that does not join, and so needs seeds.
func (c *cli) clusterToAsk(ctx context.Context) (access, error) {
	a, err := c.existingCluster()
	if err != nil || a.named == nil {
		return a, err
	}
	seed, err := a.named.Seed(ctx, a.token.Secret)
	a.seeds = []string{seed}
	return a, a.explain(err)
}

func (a access) founds() bool { return len(a.seeds) == 0 && a.named == nil }

// client asks the seeds without joining.
func (a access) client() control.Client { return control.Client{Seeds: a.seeds, Token: a.token.Secret} }

// explain adds what only the command knows to an error from the cluster.
func (a access) explain(err error) error {
	if errors.Is(err, phoenix.ErrToken) {
		return fmt.Errorf("the cluster at %s does not accept the token from %s: %s",
			strings.Join(a.seeds, ", "), a.token.Source, token.Advice)
	}
	if errors.Is(err, token.ErrShort) {
		return fmt.Errorf("%s: %w", a.token.Source, err)
	}
	return err
}

// ask has question put to the cluster without joining it, and prints the result.
func (c *cli) ask(ctx context.Context, question func(context.Context, control.Client) (result, error)) error {
	a, err := c.clusterToAsk(ctx)
	if err != nil {
		return err
	}
	r, err := question(ctx, a.client())
	if err != nil {
		return a.explain(err)
	}
	return c.print(r)
}
