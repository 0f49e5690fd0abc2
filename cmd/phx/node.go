package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
)

// quietWait is how long a node may take to get in before it says that it waits.
const quietWait = 1500 * time.Millisecond

// nodeFlags are the flags of every verb that starts a node.
type nodeFlags struct {
	listen       string
	advertise    []string
	name         string
	zone         string
	labels       labels
	noExec       bool
	workers      count
	memory       byteSize
	links        linkKinds
	leaveTimeout timeout
	seedWait     wait
	metrics      metricsFlags
	lifetime     timeout
	began        time.Time // what the lifetime counts from
	// scratch, on a launched node, is a private folder that goes when the node
	// does. Such a node keeps nothing elsewhere.
	scratch string
}

// registerNetwork is register for a node that has no part in jobs.
func (f *nodeFlags) registerNetwork(flags *pflag.FlagSet) {
	f.leaveTimeout = timeout(25 * time.Second)
	f.seedWait = wait(10 * time.Second)
	flags.StringVar(&f.listen, "listen", "", "`host:port` for TCP and UDP (default: every interface, port 7470 or else a free one)")
	flags.StringSliceVar(&f.advertise, "advertise", nil, "`host:port` that others should dial, in place of this machine's addresses")
	flags.StringVar(&f.name, "name", "", "the node's `name` (default: the host's, with a random suffix)")
	flags.Var(&f.links, "links", "kinds of link to use, out of shm,tcp,quic (default: all)")
	flags.Var(&f.leaveTimeout, "leave-timeout", "how long a leave may take; after that the node stops, and its jobs recover")
	flags.Var(&f.seedWait, "seed-wait", "how long to wait for a seed or rendezvous that is not up yet; 0 tries once")
}

func (f *nodeFlags) register(flags *pflag.FlagSet) {
	f.registerNetwork(flags)
	flags.StringVar(&f.zone, "zone", "", "a `name` for the nodes that may fail together with this one (default: the Slurm job, else the host)")
	flags.Var(&f.labels, "label", "a label for --where to match; repeat it or use commas")
	flags.BoolVar(&f.noExec, "no-exec", false, "refuse shipped programs, detached jobs, exec and cp")
	flags.Var(&f.workers, "workers", "tasks to run at once; 0 only relays (default: the CPUs that it may use)")
	flags.Var(&f.memory, "memory", "memory for jobs, such as 8G (default: 80% of what it may use)")
	f.metrics.register(flags)
}

// registerHost is register for the verbs whose nodes lend their machines.
func (f *nodeFlags) registerHost(flags *pflag.FlagSet) {
	f.register(flags)
	f.began = time.Now()
	flags.Var(&f.lifetime, "lifetime", "be gone after so long, with a leave that starts early enough for the bytes held")
	flags.Lookup("lifetime").DefValue = "0" // so that the help names no default
}

// startNode starts a node. attach, which may be nil, adds its services first.
func (c *cli) startNode(ctx context.Context, f nodeFlags, a access, role discovery.Role, attach func(*node.Node)) (*node.Node, error) {
	if role == discovery.Guest && token.Short(a.token.Secret) {
		f.listen = cmp.Or(f.listen, "127.0.0.1:0") // the whole cluster is on loopback
	}
	if c.tokenFile != "" {
		_ = os.Unsetenv(token.Env) // or the node's programs would inherit the token that lost
	}
	server, err := f.metrics.listen()
	if err != nil {
		return nil, err
	}
	workers := f.workers.n
	if f.workers.given && workers == 0 {
		workers = node.NoWorkers
	}
	machine.SpareThread(cmp.Or(workers, machine.CPUs()))
	cfg := node.Config{
		Seeds: a.seeds, SeedWait: time.Duration(f.seedWait), Token: a.token.Secret,
		Advertise: f.advertise, Name: f.name, Links: f.links, Labels: f.labels,
		Apps: apps, Workers: workers, Memory: int64(f.memory), Zone: f.zone,
		LeaveTimeout: time.Duration(f.leaveTimeout), Logger: c.logger(), Role: role, JobID: c.detached.job,
	}
	if a.named != nil {
		cfg.Rendezvous = a.named
	}
	done := c.tellOfWait(a, cfg.SeedWait)
	var n *node.Node
	for _, cfg.Listen = range listenChoices(ctx, f, a.seeds, role) {
		if n, err = node.New(cfg); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err == nil {
		if server != nil {
			n.Attach(server) // the first is closed last
			server.Serve(n.Membership(), n.Control(), cfg.Logger)
		}
		if attach != nil {
			attach(n)
		}
		err = n.Start(ctx)
	} else if server != nil {
		server.Close()
	}
	done()
	if server != nil && err == nil {
		server.Joined()
		c.console.printf("metrics are at http://%s/metrics", server.Addr())
	}
	switch {
	case err != nil || a.founds() || len(n.Members()) > 1:
	case a.named != nil:
		c.console.printf("found no other member of the cluster %q: %s founds it", a.named.Name, n.Name())
	case role == discovery.Host:
		c.console.printf("%s is the seed itself, and found no other member: it founds the cluster", n.Name())
	}
	return n, a.explain(err)
}

// tellOfWait says what the node is waiting for, unless done is called soon.
func (c *cli) tellOfWait(a access, limit time.Duration) (done func()) {
	if a.founds() || limit <= quietWait {
		return func() {}
	}
	what := "a seed at " + strings.Join(a.seeds, ", ")
	if a.named != nil {
		what = "an answer through the rendezvous at " + strings.Join(a.named.Rendezvous, ", ")
	}
	told := make(chan struct{})
	timer := time.AfterFunc(quietWait, func() {
		defer close(told)
		c.console.printf("waiting for %s, for up to %v (--seed-wait)", what, limit)
	})
	return func() {
		if !timer.Stop() {
			<-told
		}
	}
}

// leaveCluster leaves gracefully, unless it is told to stop at once.
func leaveCluster(stop *stopper, n *node.Node) error {
	return leaveWithin(context.Background(), stop, n)
}

func leaveWithin(ctx context.Context, stop *stopper, n *node.Node) error {
	defer context.AfterFunc(stop.now, func() { n.Close() })()
	err := n.Leave(ctx)
	if errors.Is(err, node.ErrClosed) {
		return fmt.Errorf("%s stopped before it had handed everything over: the others see it fail, and its jobs recover", n.Name())
	}
	return err
}
