package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// NoWorkers is the Config.Workers of a node that takes no cells. Such a node
// still relays, drives jobs and uses spaces.
const NoWorkers = -1

// DefaultLeaveTimeout fits inside the 30 s notice that a cloud gives.
const DefaultLeaveTimeout = 25 * time.Second

const (
	maxNameBytes = 64
	maxZoneBytes = 255 // as long as a host's name can be
)

// Config describes a node. Every field is optional. Those that are tagged "-" are left out
// when it is sent to a child process.
type Config struct {
	// These fields are documented in phoenix.Config.
	Listen, Token, Name, Zone string
	Advertise, Seeds, Links   []string
	Rendezvous                Rendezvous `json:"-"`
	SeedWait, LeaveTimeout    time.Duration
	Labels                    map[string]string
	Apps                      []cell.App `json:"-"`
	Workers                   int
	Memory                    int64
	Logger                    *slog.Logger `json:"-"`

	// Hosted is as in [discovery.Config].
	Hosted bool
	// Role, Scope and DriverWait are as in [discovery.Traits].
	Role       discovery.Role
	Scope      string
	DriverWait time.Duration
	// JobID is the ID of the first job that the node drives.
	JobID string
	// WaitForRoom has a job that the node drives wait for nodes and memory, as a parked
	// one does, where it would otherwise be refused at its start.
	WaitForRoom bool
	// CheckpointCopies is how many other hosts copy each checkpoint of such a job, which adds to its cost.
	CheckpointCopies int
	// Parent and Withheld are as in [engine.Config].
	Parent   *engine.ArbiterConn `json:"-"`
	Withheld func() int64        `json:"-"`
	// Network takes the place of the machine's sockets.
	Network link.Network `json:"-"`
	// WrapRun is called by [Node.Run] in place of run, which it may call in turn.
	WrapRun func(ctx context.Context, spec cell.Spec, run RunFunc) (cell.Report, error) `json:"-"`
}

// RunFunc runs a job.
type RunFunc = func(context.Context, cell.Spec, engine.RunOptions) (cell.Report, error)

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
		if app.Name == "" || app.Plan == nil && app.Task == nil {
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
	c.LeaveTimeout = cmp.Or(c.LeaveTimeout, DefaultLeaveTimeout)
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
