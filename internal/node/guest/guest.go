// Package guest is the node of a verb that joins a cluster only to act on its hosts,
// such as exec and cp. Unlike a control.Client, which only asks, it is a member.
// hosts.go finds and chooses those hosts.
package guest

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
)

const (
	// ackTimeout is how long a guest waits for its last messages to be acknowledged.
	ackTimeout = 500 * time.Millisecond
	// leaveTimeout bounds that and its goodbye.
	leaveTimeout = 2 * time.Second
)

// Guest is a member that has no workers, and takes no files.
type Guest struct {
	*node.Node
	Cluster bootstrap.Cluster
	Files   *distribution.Service
}

// Join starts a guest. The cluster must have seeds. o.Listen is as for [bootstrap.CallerListen].
func Join(ctx context.Context, cluster bootstrap.Cluster, o bootstrap.Options) (g Guest, err error) {
	g.Cluster = cluster
	o.Listen, o.Workers, o.NoExec = listenAddr(ctx, cluster.Seeds, o.Listen), node.NoWorkers, true
	o.Attach = func(n *node.Node) { g.Files = o.AttachFiles(n).Files }
	g.Node, err = cluster.Start(ctx, o)
	return g, err
}

// Quit leaves the cluster. A guest has nothing to hand over, so it cannot fail, and
// does not wait for a member that has just died. It says goodbye in any case, which
// spares the others a timeout.
func (g Guest) Quit() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	defer cond.Go(ctx, func(leaving context.Context) {
		if cond.Sleep(leaving, ackTimeout) == nil {
			_ = g.Net().SayGoodbye(ctx)
			cancel()
		}
	})()
	_ = g.Leave(ctx)
}

// listenAddr leaves the usual port to a host that may yet start here. A guest of
// a member on loopback opens no port to the network: that member can relay.
func listenAddr(ctx context.Context, names []string, theirs string) string {
	var seeds []netip.AddrPort
	for _, seed := range names {
		seeds = append(seeds, discovery.ResolveSeed(ctx, seed)...)
	}
	if len(seeds) == 0 || slices.ContainsFunc(seeds, func(seed netip.AddrPort) bool { return !seed.Addr().IsLoopback() }) {
		return bootstrap.CallerListen(theirs)
	}
	return bootstrap.Loopback
}

// BuildProgram returns the binaries of the program at path, by their platforms. A package is
// built for each platform that a host among the members has. tell is for news of that.
func BuildProgram(ctx context.Context, path string, members []discovery.Member, tell func(string)) (builds map[string]string, discard func(), err error) {
	source, err := program.Open(path)
	if err != nil {
		return nil, nil, err
	}
	platforms := source.Platforms()
	if len(platforms) == 0 {
		for _, m := range members {
			if m.Role == discovery.Host && !slices.Contains(platforms, m.Platform) {
				platforms = append(platforms, m.Platform)
			}
		}
	}
	builds = map[string]string{}
	var failures []error
	var discards []func()
	for _, platform := range platforms {
		if binary, discard, err := source.Build(ctx, platform, tell); err != nil {
			failures = append(failures, err)
		} else {
			builds[platform], discards = binary, append(discards, discard)
		}
	}
	for _, err := range failures {
		if len(builds) == 0 {
			return nil, nil, err
		}
		tell(fmt.Sprint("some members will sit this job out: ", err))
	}
	return builds, func() {
		for _, discard := range discards {
			discard()
		}
	}, nil
}
