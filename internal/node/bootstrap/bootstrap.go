// Package bootstrap starts the nodes of the phx command, and gets them into a cluster
// or has them found one. Every verb that needs a node calls [Cluster.Start]. seed.go
// decides which of several equal nodes is the founder, and known.go finds a cluster whose
// seeds have gone.
package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/discovery/dht"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/metrics"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/host/remote"
	"github.com/phx-grid/phx/internal/host/sweepjob"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
)

// quietWait is how long a node may take to get in before it says that it waits.
const quietWait = 1500 * time.Millisecond

// Loopback is the address of a node that no other machine is to reach.
const Loopback = "127.0.0.1:0"

// CallerListen returns where the node of a command listens, if that passes its --listen on
// to other machines. An address there is theirs, and shows that the user wants no port
// on every interface. The caller then keeps to loopback, and dials out.
func CallerListen(theirs string) string {
	if host, _, _ := link.SplitAddr(theirs, 0); host != "" && !net.ParseIP(host).IsUnspecified() {
		return Loopback
	}
	return ":0"
}

// Cluster is what it takes to get into a cluster.
type Cluster struct {
	Seeds []string
	Named *dht.Cluster // nil unless it is found by name
	Token token.Token
	// knownFile is where its hosts are remembered, if they are.
	knownFile string
}

// Private returns a new cluster, with a token that nobody else has.
func Private() Cluster { return Cluster{Token: token.Token{Secret: token.New()}} }

// IsNew reports whether there is nobody to join, so that a node founds the cluster.
func (c Cluster) IsNew() bool { return len(c.Seeds) == 0 && c.Named == nil }

// Client asks the seeds without joining.
func (c Cluster) Client() control.Client {
	return control.Client{Seeds: c.Seeds, Token: c.Token.Secret}
}

// Explain adds the source of the token to an error that is about the token.
func (c Cluster) Explain(err error) error {
	if errors.Is(err, routing.ErrToken) {
		return fmt.Errorf("the cluster at %s does not accept the token from %s: %s",
			strings.Join(c.Seeds, ", "), c.Token.Source, token.Advice)
	}
	if errors.Is(err, token.ErrShort) {
		return fmt.Errorf("%s: %w", c.Token.Source, err)
	}
	return err
}

// Options describe a node of the phx command.
type Options struct {
	// Config gets its seeds, rendezvous and token from the [Cluster]. The default role is guest.
	node.Config
	// Metrics is the address to serve metrics at, if any. Profiles adds Go's profiles there.
	Metrics  string
	Profiles bool
	// Scratch is set on a node of `phx launch`. It is a private folder that goes when
	// the node does. Such a node keeps nothing elsewhere.
	Scratch string
	// Disk is the bytes that detached jobs may take on a host's disk, or 0 for the default.
	Disk int64
	// NoExec refuses programs, detached jobs, commands and copies.
	NoExec bool
	// LogLevel is that of the processes of programs.
	LogLevel slog.Level
	// Attach, which is optional, adds the node's services before it joins.
	Attach func(*node.Node)
	// Notef prints a line for the user.
	Notef func(format string, args ...any)
}

// Start returns a node that is a member of the cluster.
func (c Cluster) Start(ctx context.Context, o Options) (n *node.Node, err error) {
	o.Seeds, o.Token, o.Role = c.Seeds, c.Token.Secret, cmp.Or(o.Role, discovery.Guest)
	if c.Named != nil {
		o.Rendezvous = c.Named
	}
	if o.Role == discovery.Guest && token.Short(o.Token) {
		o.Listen = cmp.Or(o.Listen, Loopback) // the whole cluster is on loopback
	}
	machine.SpareThread(cmp.Or(o.Workers, machine.CPUs()))
	if share := claimShare(&o); share != nil {
		defer func() {
			if err != nil {
				share.Close()
				return
			}
			go func() {
				<-n.Done()
				share.Close()
			}()
		}()
	}
	defer c.noteWait(o)()
	for _, o.Listen = range listenChoices(ctx, o) {
		if n, err = node.New(o.Config); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return nil, c.Explain(err)
	}
	go machine.HoldHeap(n.Done(), n.Engine().Memory())
	var server *metrics.Server
	if o.Metrics != "" {
		if server, err = metrics.Serve(o.Metrics, o.Profiles, n.Membership(), n.Control(), o.Logger); err != nil {
			n.Close()
			return nil, fmt.Errorf("--metrics: %w", err)
		}
		n.Attach(server) // first, so that it is closed last
	}
	if o.Attach != nil {
		o.Attach(n)
	}
	if err := n.Start(ctx); err != nil {
		return nil, c.Explain(err)
	}
	c.Remember(n.Members())
	if server != nil {
		o.Notef("metrics are at http://%s/metrics", server.Addr())
	}
	switch {
	case c.IsNew() || len(n.Members()) > 1:
	case c.Named != nil:
		o.Notef("found no other member of the cluster %q: %s founds it", c.Named.Name, n.Name())
	case o.Role == discovery.Host:
		o.Notef("%s is the seed itself, and found no other member: it founds the cluster", n.Name())
	}
	return n, nil
}

// claimShare has a host that works divide the limits of a cgroup or a Slurm job with the
// others that are under them. It returns nil if there is nothing to divide.
func claimShare(o *Options) *machine.Share {
	if o.Role != discovery.Host || o.Workers == node.NoWorkers {
		return nil
	}
	share := machine.ClaimShare(o.Memory)
	if share != nil && o.Memory == 0 {
		o.Withheld = share.Withheld
	}
	return share
}

// AttachHost gives a node all the services by which it lends its machine.
func (o Options) AttachHost(n *node.Node) {
	parent := o.AttachFiles(n)
	sweepjob.Host{Node: n, Files: parent.Files, Scratch: o.Scratch, NoExec: o.NoExec}.Offer()
	n.Attach(remote.Serve(n, o.NoExec), program.Serve(parent, o.NoExec),
		detached.Serve(n, detached.Config{Cache: o.Scratch, DiskBudget: o.Disk, NoExec: o.NoExec}))
}

// AttachFiles gives a node only the distribution of files. It returns what the node
// needs to ship files and programs.
func (o Options) AttachFiles(n *node.Node) program.Node {
	cfg := distribution.Config{AcceptCopies: !o.NoExec}
	if o.Scratch != "" {
		cfg.CacheDir = filepath.Join(o.Scratch, "cache")
	}
	files := distribution.New(n.Net(), n.Membership(), n.Config().Logger, cfg)
	n.Attach(files)
	return program.Node{Node: n, Files: files, Platform: n.Membership().Self().Platform, LogLevel: o.LogLevel}
}

// noteWait says what the node is waiting for, unless done is called soon.
func (c Cluster) noteWait(o Options) (done func()) {
	if c.IsNew() || o.SeedWait <= quietWait {
		return func() {}
	}
	what := "a seed at " + strings.Join(c.Seeds, ", ")
	if c.Named != nil {
		what = "an answer through the rendezvous at " + strings.Join(c.Named.Rendezvous, ", ")
	}
	return cond.Go(context.Background(), func(ctx context.Context) {
		if cond.Sleep(ctx, quietWait) == nil {
			o.Notef("waiting for %s, for up to %v (--seed-wait)", what, o.SeedWait)
		}
	})
}
