package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/extend"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/phoenix"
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

func (f *nodeFlags) register(flags *pflag.FlagSet) {
	f.leaveTimeout = timeout(25 * time.Second)
	f.seedWait = wait(10 * time.Second)
	flags.StringVar(&f.listen, "listen", "", "`host:port` for TCP and UDP (default: every interface, port 7470 or else a free one)")
	flags.StringSliceVar(&f.advertise, "advertise", nil, "`host:port` that others should dial, in place of this machine's addresses")
	flags.StringVar(&f.name, "name", "", "the node's `name` (default: the host's, with a random suffix)")
	flags.StringVar(&f.zone, "zone", "", "a `name` for the nodes that may fail together with this one (default: the Slurm job, else the host)")
	flags.Var(&f.labels, "label", "a label for --where to match; repeat it or use commas")
	flags.BoolVar(&f.noExec, "no-exec", false, "refuse shipped programs, detached jobs, exec and cp")
	flags.Var(&f.workers, "workers", "tasks to run at once; 0 only relays (default: the CPUs that it may use)")
	flags.Var(&f.memory, "memory", "memory for jobs, such as 8G (default: 80% of what it may use)")
	flags.Var(&f.links, "links", "kinds of link to use, out of shm,tcp,quic (default: all)")
	flags.Var(&f.leaveTimeout, "leave-timeout", "how long a leave may take; after that the node stops, and its jobs recover")
	flags.Var(&f.seedWait, "seed-wait", "how long to wait for a seed or rendezvous that is not up yet; 0 tries once")
	f.metrics.register(flags)
}

// registerHost is register for the verbs whose nodes lend their machines.
func (f *nodeFlags) registerHost(flags *pflag.FlagSet) {
	f.register(flags)
	f.began = time.Now()
	flags.Var(&f.lifetime, "lifetime", "be gone after so long, with a leave that starts early enough for the bytes held")
	flags.Lookup("lifetime").DefValue = "0" // so that the help names no default
}

// startNode starts a node, which is a guest unless ctx has other [extend.Options].
func (c *cli) startNode(ctx context.Context, f nodeFlags, a access) (*phoenix.Node, error) {
	ext := extend.From(ctx)
	ext.Role = cmp.Or(ext.Role, discovery.Guest)
	started, err := c.serveMetrics(f.metrics, &ext)
	if err != nil {
		return nil, err
	}
	workers := f.workers.n
	if f.workers.given && workers == 0 {
		workers = phoenix.NoWorkers
	}
	machine.SpareThread(cmp.Or(workers, machine.CPUs()))
	cfg := phoenix.Config{
		Seeds: a.seeds, SeedWait: time.Duration(f.seedWait), Token: a.token.Secret,
		Advertise: f.advertise, Name: f.name, Links: f.links, Labels: f.labels,
		Apps: apps, Workers: workers, Memory: int64(f.memory), Zone: f.zone,
		LeaveTimeout: time.Duration(f.leaveTimeout), Logger: c.logger(),
	}
	if a.named != nil {
		cfg.Rendezvous = a.named
	}
	done := c.tellOfWait(a, cfg.SeedWait)
	var node *phoenix.Node
	for _, cfg.Listen = range listenChoices(ctx, f, a.seeds, ext.Role) {
		if node, err = phoenix.Start(extend.With(ctx, ext), cfg); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	done()
	started(err == nil)
	switch {
	case err != nil || a.founds() || len(node.Members()) > 1:
	case a.named != nil:
		c.console.printf("found no other member of the cluster %q: %s founds it", a.named.Name, node.Name())
	case ext.Role == discovery.Host:
		c.console.printf("%s is the seed itself, and found no other member: it founds the cluster", node.Name())
	}
	return node, a.explain(err)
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

// membership is what start and join print once the node is a member.
type membership struct {
	Name string `json:"name"`
	Addr string `json:"addr"`
	Join string `json:"join"`
}

func (a access) membershipOf(node *phoenix.Node) membership {
	join := "phx join --seed " + node.Addr()
	if a.named != nil {
		join = "phx join --dht " + strings.Join(a.named.Rendezvous, ",") + " --cluster " + shellWord(a.named.Name)
	}
	return membership{node.Name(), node.Addr(), join}
}

// shellWord quotes s if a POSIX shell would not take it as it is.
func shellWord(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}
	if !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func (m membership) text() string {
	return fmt.Sprintf("%s is a member. Add machines with:\n\n    %s\n\n", m.Name, m.Join)
}

// serve keeps a node in its cluster until it is told to stop. It tells of the
// leave on notes.
func (c *cli) serve(stop *stopper, f nodeFlags, a access, role discovery.Role, notes io.Writer) error {
	go tendHeap(stop.now)
	life := newLifetime(f)
	entering, cancel := life.bound(stop.gently)
	defer cancel()
	node, err := c.startNode(extend.With(entering, extend.Options{Role: role, Attach: life.watching(c.services(f))}), f, a)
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
	printErr := c.print(a.membershipOf(node))
	if printErr == nil {
		if held, due := life.await(stop.gently.Done(), node.Leaving()); due {
			fmt.Fprintf(notes, "%s holds %s, and has %v left of its --lifetime\n",
				node.Name(), humanize.IBytes(uint64(held)), time.Until(life.end).Round(100*time.Millisecond))
			leaving, cancel = life.bound(leaving) // in place of --leave-timeout
			defer cancel()
		}
		stop.request() // the next signal is the one that ends the leave
	}
	fmt.Fprintf(notes, "%s is leaving; signal again to stop at once\n", node.Name())
	if err := leaveWithin(leaving, stop, node); err != nil {
		return err
	}
	fmt.Fprintf(notes, "%s has left\n", node.Name())
	return printErr
}

// leaveCluster leaves gracefully, unless it is told to stop at once.
func leaveCluster(stop *stopper, node *phoenix.Node) error {
	return leaveWithin(context.Background(), stop, node)
}

func leaveWithin(ctx context.Context, stop *stopper, node *phoenix.Node) error {
	defer context.AfterFunc(stop.now, func() { node.Close() })()
	err := node.Leave(ctx)
	if errors.Is(err, phoenix.ErrClosed) {
		return fmt.Errorf("%s stopped before it had handed everything over: the others see it fail, and its jobs recover", node.Name())
	}
	return err
}
