package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/local"
	"github.com/phx-grid/phx/internal/token"
)

// nodeFlags are the flags of every verb that starts a node.
type nodeFlags struct {
	bootstrap.Options
	lifetime node.Lifetime
}

// registerNetwork is register for a node that has no part in jobs.
func (f *nodeFlags) registerNetwork(flags *pflag.FlagSet) {
	f.LeaveTimeout, f.SeedWait = node.DefaultLeaveTimeout, 10*time.Second
	flags.StringVar(&f.Listen, "listen", "", "`host:port` for TCP and UDP (default: every interface, port 7470 or else a free one)")
	flags.StringSliceVar(&f.Advertise, "advertise", nil, "`host:port` that others should dial, in place of this machine's addresses")
	flags.StringVar(&f.Name, "name", "", "the node's `name` (default: the host's, with a random suffix)")
	flags.Var(linkKinds(&f.Links), "links", "kinds of link to use, out of shm,tcp,quic (default: all)")
	flags.Var(timeout(&f.LeaveTimeout), "leave-timeout", "how long a leave may take; after that the node stops, and its jobs recover")
	flags.Var(wait(&f.SeedWait), "seed-wait", "how long to wait for a seed or rendezvous that is not up yet; 0 tries once")
}

func (f *nodeFlags) register(flags *pflag.FlagSet) {
	f.registerNetwork(flags)
	flags.StringVar(&f.Zone, "zone", "", "a `name` for the nodes that may fail together with this one (default: the Slurm job, else the host)")
	flags.Var(labels(&f.Labels), "label", "a label for --where to match; repeat it or use commas")
	flags.BoolVar(&f.NoExec, "no-exec", false, "refuse shipped programs, detached jobs, map, exec and cp")
	flags.Var(workerCount(&f.Workers), "workers", "tasks to run at once; 0 only relays (default: the CPUs that it may use)")
	flags.Var(byteSize(&f.Memory), "memory", "memory for jobs, such as 8G (default: 80% of what it may use)")
	flags.Var(httpAddr(&f.Metrics), "metrics", "serve Prometheus metrics and a health check over HTTP, such as at :9470")
	flags.BoolVar(&f.Profiles, "pprof", false, "serve Go's profiles at the address of --metrics too")
}

// registerHost is register for the verbs whose nodes lend their machines.
func (f *nodeFlags) registerHost(flags *pflag.FlagSet) {
	f.register(flags)
	f.Role, f.lifetime.Began = discovery.Host, time.Now()
	flags.Var(byteSize(&f.Disk), "disk", "disk space for the files of detached jobs, such as 100G (default: half of what is free in the cache folder)")
	flags.Var(timeout(&f.lifetime.Span), "lifetime", "be gone after so long, with a leave that starts early enough for the bytes held")
	flags.Lookup("lifetime").DefValue = "0" // so that the help names no default
}

// nodeOptions adds to the flags what every node of this process has.
func (c *cli) nodeOptions(f nodeFlags) bootstrap.Options {
	if c.tokenFile != "" {
		_ = os.Unsetenv(token.Env) // or the node's programs would inherit the token that lost
	}
	f.Apps, f.JobID, f.Logger, f.LogLevel, f.Notef = apps, cmp.Or(c.detached.Job, f.JobID), c.logger(), slog.Level(c.logLevel), c.console.printf
	return f.Options
}

func (c *cli) startNode(ctx context.Context, cluster bootstrap.Cluster, f nodeFlags) (*node.Node, error) {
	if f.Profiles && f.Metrics == "" {
		return nil, usageError{errors.New("--pprof needs --metrics, whose address it shares")}
	}
	return cluster.Start(ctx, c.nodeOptions(f))
}

// leaveCluster leaves gracefully within ctx, unless it is told to stop at once.
func leaveCluster(ctx context.Context, stop *stopper, n *node.Node) error {
	defer context.AfterFunc(stop.now, func() { n.Close() })()
	err := n.Leave(ctx)
	if errors.Is(err, node.ErrClosed) {
		return fmt.Errorf("%s stopped before it had handed everything over: the others see it fail, and its jobs recover", n.Name())
	}
	return err
}

// membership is what start and join print once the node is a member.
type membership struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
	Join string `json:"join"`
}

func membershipOf(n *node.Node, cluster bootstrap.Cluster) membership {
	join := "phx join --seed " + n.Addr()
	if cluster.Named != nil {
		join = "phx join --dht " + strings.Join(cluster.Named.Rendezvous, ",") + " --cluster " + shellWord(cluster.Named.Name)
	}
	return membership{n.Name(), n.Addr(), join}
}

func (m membership) text() string {
	return fmt.Sprintf("%s is a member. Add machines with:\n\n    %s\n\n", m.Name, m.Join)
}

// serve keeps a node in its cluster until it is told to stop. A local worker is a guest
// that follows its parent, and says nothing of its leave.
func (c *cli) serve(stop *stopper, cluster bootstrap.Cluster, f nodeFlags, isLocal bool) error {
	var notes io.Writer = c.console
	if isLocal {
		f.Role, f.Hosted, notes = discovery.Guest, true, io.Discard
		go func() {
			local.Follow(os.Stdin, stop.request)
			stop.force()
		}()
	}
	go machine.TuneHeap(stop.now)
	f.Attach = c.nodeOptions(f).AttachHost
	entering, cancel := f.lifetime.Bound(stop.gently)
	defer cancel()
	n, err := c.startNode(entering, cluster, f)
	if err != nil {
		if stop.gently.Err() != nil {
			return nil // told to leave before it had joined
		}
		if entering.Err() != nil {
			return fmt.Errorf("the node's --lifetime ended before it had joined: %w", err)
		}
		return err
	}
	leaving := context.Background()
	printErr := c.print(membershipOf(n, cluster))
	if printErr == nil {
		if held, due := f.lifetime.Await(stop.gently, n); due {
			fmt.Fprintf(notes, "%s holds %s, and has %v left of its --lifetime\n",
				n.Name(), humanize.IBytes(uint64(held)), f.lifetime.Left().Round(100*time.Millisecond))
			leaving, cancel = f.lifetime.Bound(leaving) // in place of --leave-timeout
			defer cancel()
			n.ExplainLeave("its --lifetime was about to end")
		} else if isLocal {
			n.ExplainLeave("the command that started it has ended")
		} else {
			n.ExplainLeave("a signal told it to")
		}
		stop.request() // the next signal is the one that ends the leave
	}
	fmt.Fprintf(notes, "%s is leaving; signal again to stop at once\n", n.Name())
	if err := leaveCluster(leaving, stop, n); err != nil {
		return err
	}
	fmt.Fprintf(notes, "%s has left\n", n.Name())
	return printErr
}
