package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/discovery/dht"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/guest"
	"github.com/phx-grid/phx/internal/token"
)

const seedEnv = "PHX_SEED"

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

// clusterGiven reports whether the flags or the environment give a cluster to join.
func (c *cli) clusterGiven() bool { return len(c.seedList()) > 0 || c.byName() }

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

// existingCluster returns the cluster that is named, or that the
// seeds are in.
func (c *cli) existingCluster() (cluster bootstrap.Cluster, err error) {
	if cluster.Named, err = c.namedCluster(); err != nil {
		return cluster, err
	}
	if cluster.Named == nil {
		if cluster.Seeds = c.seedList(); len(cluster.Seeds) == 0 {
			return cluster, usageError{errors.New("no cluster given: pass --seed host:port of any member, set " + seedEnv + ", or pass --dht and --cluster")}
		}
	}
	cluster.Token, err = token.Find(c.tokenFile)
	return cluster, err
}

// knownDir is where the hosts of clusters are remembered. Only main sets it, so that tests leave the user's alone.
var knownDir string

// clusterToUse is existingCluster for a verb that lends no machine. If the seeds have
// gone, it turns to a host that an earlier command has seen.
func (c *cli) clusterToUse(ctx context.Context) (bootstrap.Cluster, error) {
	given, err := c.existingCluster()
	if err != nil || c.detached.Job != "" { // a detached job's seed is the member that runs it
		return given, err
	}
	cluster, replaced := given.Recall(ctx, knownDir)
	if replaced {
		c.console.printf("%s does not answer: using %s, which was in its cluster", strings.Join(given.Seeds, ", "), cluster.Seeds[0])
	}
	return cluster, nil
}

// clusterToAsk is clusterToUse for a verb that does not join, and so needs seeds.
func (c *cli) clusterToAsk(ctx context.Context) (bootstrap.Cluster, error) {
	cluster, err := c.clusterToUse(ctx)
	if err != nil || cluster.Named == nil {
		return cluster, err
	}
	seed, err := cluster.Named.Seed(ctx, cluster.Token.Secret)
	cluster.Seeds = []string{seed}
	return cluster, cluster.Explain(err)
}

// answerTimeout ends the wait for a seed that connects and then hangs.
const answerTimeout = 30 * time.Second

// question is the body of a verb that asks a member without joining.
type question func(ctx context.Context, client control.Client, args []string) (result, error)

// ask returns a verb that puts a question and prints the result. A limit of 0 is none.
func (c *cli) ask(limit time.Duration, q question) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		cluster, err := c.clusterToAsk(ctx)
		if err != nil {
			return err
		}
		r, err := q(ctx, cluster.Client(), args)
		if err != nil {
			return cluster.Explain(err)
		}
		if status, ok := r.(statusResult); ok {
			cluster.RememberStatus(control.Status(status))
		}
		return c.print(r)
	}
}

// asGuest calls do with a guest of the cluster and with all the members. listen is
// the verb's --listen, if it has one.
func (c *cli) asGuest(stop *stopper, listen string, do func(guest.Guest, []discovery.Member) error) error {
	cluster, err := c.clusterToAsk(stop.gently)
	if err != nil {
		return err
	}
	o := c.nodeOptions(nodeFlags{})
	o.Listen = listen
	g, err := guest.Join(stop.gently, cluster, o)
	if err != nil {
		return err
	}
	defer g.Quit()
	members, err := g.AllMembers(stop.gently)
	if err != nil {
		return err
	}
	return do(g, members)
}

// choice is the flags by which a verb picks the hosts that it acts on.
type choice struct {
	on    []string
	where map[string]string
}

func (ch *choice) register(flags *pflag.FlagSet) {
	flags.Var(memberNames(&ch.on), "on", "only the member of this `name` or ID; repeat it or use commas")
	flags.Var(labels(&ch.where), "where", "only the members that have this label; repeat it or use commas")
}

// onHosts is asGuest for the hosts that are chosen.
func (c *cli) onHosts(stop *stopper, ch choice, do func(guest.Guest, []discovery.Member) error) error {
	return c.asGuest(stop, "", func(g guest.Guest, members []discovery.Member) error {
		hosts, err := guest.Choose(members, ch.on, ch.where)
		if err != nil {
			return err
		}
		return do(g, hosts)
	})
}
