package phoenix

import (
	"context"
	"log/slog"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

// NoWorkers is the [Config.Workers] of a node that takes no cells. Such a node
// still relays, drives jobs and uses spaces.
const NoWorkers = -1

// Config describes a node. Every field is optional.
type Config struct {
	// Listen is the host:port to listen on, for TCP and UDP. Port 0 picks a
	// free one. The default is every interface, on port 7470 or else a free one.
	Listen string
	// Advertise replaces the addresses that the node tells others to dial.
	Advertise []string
	// Seeds are addresses of members of the cluster to join; one that answers
	// is enough. The port defaults to 7470. With none, the node founds a cluster.
	// So does a node that is itself at one of them, if no other answers. For as
	// long as it runs, a node merges its cluster with any that appears at a seed
	// and has its token.
	Seeds []string
	// Rendezvous finds the cluster by name, in place of seeds or beside them. If
	// nobody is there, the node founds the cluster.
	Rendezvous Rendezvous
	// SeedWait is how long to go on trying while no seed answers, or no
	// rendezvous. The default is one try.
	SeedWait time.Duration
	// Token is the cluster's secret. The default comes from PHX_TOKEN, or else
	// from phx/token in the user's config folder, which a node with neither
	// seeds nor a rendezvous creates if it is missing. With a token of fewer than
	// 16 characters, the node refuses to listen or dial beyond loopback.
	Token string
	// Name is what people call the node. The default is the host's name with
	// the start of the node's ID.
	Name string
	// Labels describe the node to jobs that ask for some; see [cell.Options.Where].
	// They may take 200 bytes in all.
	Labels map[string]string
	// Links limits the kinds of link, out of "shm", "tcp" and "quic". The default
	// is all. Shared memory links the processes of one user on one Linux host.
	Links []string

	// Apps are the apps whose jobs the node works on.
	Apps []cell.App
	// Workers is the number of handlers that the node runs at once, or
	// [NoWorkers]. The default is the number of CPUs that the process may use.
	Workers int
	// Memory is the number of bytes that jobs may take on the node. The default
	// is four fifths of the lowest limit: the machine's, a cgroup's, Slurm's or ulimit's.
	Memory int64
	// Zone names the nodes that are likely to fail together with this one, such
	// as a rack. The two copies of a checkpoint are kept in different zones where
	// a job has two. The default is the Slurm job, or else the host's name.
	Zone string

	// LeaveTimeout bounds a leave that has no deadline of its own, such as one
	// asked for by `phx leave`. The default is 25 seconds.
	LeaveTimeout time.Duration
	// Logger receives the node's log. By default the node is silent.
	Logger *slog.Logger
}

// Rendezvous finds a cluster by name. Cluster in package discovery/dht is one, and
// is apart so that programs which do not use it need not link libp2p. The
// interface is not for implementing elsewhere.
type Rendezvous interface {
	Attach(ctx context.Context, node discovery.Seeker) (detach func(), err error)
}

func (c Config) inner() node.Config {
	return node.Config{
		Listen: c.Listen, Advertise: c.Advertise, Seeds: c.Seeds, Rendezvous: c.Rendezvous, SeedWait: c.SeedWait,
		Token: c.Token, Name: c.Name, Labels: c.Labels, Links: c.Links,
		Apps: c.Apps, Workers: c.Workers, Memory: c.Memory, Zone: c.Zone, LeaveTimeout: c.LeaveTimeout, Logger: c.Logger,
	}
}
