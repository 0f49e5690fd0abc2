package phoenix

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// NoWorkers is the [Config.Workers] of a node that takes no cells. Such a node
// still relays, drives jobs and uses spaces.
const NoWorkers = -1

const (
	defaultLeaveTimeout = 25 * time.Second // inside a cloud's 30 s notice
	maxNameBytes        = 64
	maxZoneBytes        = 255 // as long as a host's name can be
)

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
	// is four fifths of the machine's memory, or of the cgroup's limit.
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

func (c Config) check() error {
	switch {
	case c.Workers < NoWorkers:
		return fmt.Errorf("a node cannot have %d workers", c.Workers)
	case c.Memory < 0:
		return fmt.Errorf("a node cannot have %d bytes of memory", c.Memory)
	case c.SeedWait < 0:
		return fmt.Errorf("a node cannot wait %v for a seed", c.SeedWait)
	case c.LeaveTimeout < 0:
		return fmt.Errorf("a leave cannot be limited to %v", c.LeaveTimeout)
	case len(c.Name) > maxNameBytes:
		return fmt.Errorf("the name %q is longer than %d bytes", c.Name, maxNameBytes)
	case !printable(c.Name):
		return fmt.Errorf("the name %q has characters that cannot be printed", c.Name)
	case len(c.Zone) > maxZoneBytes:
		return fmt.Errorf("the zone %q is longer than %d bytes", c.Zone, maxZoneBytes)
	case !printable(c.Zone):
		return fmt.Errorf("the zone %q has characters that cannot be printed", c.Zone)
	}
	for i, app := range c.Apps {
		if app.Name == "" || app.Plan == nil {
			return fmt.Errorf("app %d (%q) needs both a Name and a Plan", i, app.Name)
		}
		if err := checkAppName(app); err != nil {
			return err
		}
		if slices.ContainsFunc(c.Apps[:i], func(a cell.App) bool { return a.Name == app.Name }) {
			return fmt.Errorf("two apps are named %q", app.Name)
		}
	}
	return nil
}

// checkAppName guards the IDs of jobs, which begin with their app's name.
func checkAppName(app cell.App) error {
	if !printable(app.Name) {
		return fmt.Errorf("the app's name %q has characters that cannot be printed", app.Name)
	}
	return nil
}

// printable reports whether s is fit for other people's terminals.
func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// resolve fills in the defaults, after which Workers is a plain count. The
// name has to wait for the node's ID.
func (c Config) resolve() (Config, error) {
	if err := c.check(); err != nil {
		return c, err
	}
	c.Workers = max(0, cmp.Or(c.Workers, machine.CPUs()))
	if c.Memory == 0 {
		c.Memory = machine.Memory()
	}
	c.Zone = cmp.Or(c.Zone, machine.Zone())
	c.LeaveTimeout = cmp.Or(c.LeaveTimeout, defaultLeaveTimeout)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Token = token.Clean(c.Token); c.Token != "" {
		return c, nil
	}
	find := token.Find
	if len(c.Seeds) == 0 && c.Rendezvous == nil {
		find = token.FindOrCreate
	}
	t, err := find("")
	c.Token = t.Secret
	return c, err
}

func defaultName(id peer.ID) string {
	host, _ := os.Hostname() // without one, the name is still unique
	host, _, _ = strings.Cut(host, ".")
	return fmt.Sprintf("%.24s-%.6s", cmp.Or(host, "node"), id)
}
