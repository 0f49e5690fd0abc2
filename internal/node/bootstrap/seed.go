package bootstrap

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/link"
)

// When every node gets the same `phx join --seed first:7470`, the one that holds
// that address founds the cluster. This file decides who gets the address, and
// who makes the token.

const (
	pollInterval = 200 * time.Millisecond
	// A join waits so long before it takes a seed's port that --listen has not
	// given it. The usual port is one that it would have taken anyway.
	usualPortGrace = time.Second
	otherPortGrace = 5 * time.Second
)

// ownSeed returns an address of this machine that one of the seeds stands for.
func ownSeed(ctx context.Context, seeds []string) (own netip.AddrPort, found bool) {
	interfaces, _ := net.InterfaceAddrs() // a machine that will not tell still has loopback
	for _, seed := range seeds {
		for _, addr := range discovery.ResolveSeed(ctx, seed) {
			if addr.Addr().IsLoopback() || slices.ContainsFunc(interfaces, func(a net.Addr) bool {
				prefix, err := netip.ParsePrefix(a.String())
				return err == nil && prefix.Addr() == addr.Addr()
			}) {
				return addr, true
			}
		}
	}
	return own, false
}

// listenChoices returns where a node tries to listen, in order. Of the hosts on a
// seed's machine, the first takes the seed's port. Guests keep off it.
func listenChoices(ctx context.Context, o Options) []string {
	if o.Listen != "" {
		host, port, _ := net.SplitHostPort(o.Listen)
		if o.Role == discovery.Host && slices.ContainsFunc(o.Seeds, func(seed string) bool { return portOf(seed) == port }) {
			return []string{o.Listen, net.JoinHostPort(host, "0")} // several may share a machine
		}
		return []string{o.Listen}
	}
	own, found := ownSeed(ctx, o.Seeds)
	switch {
	case !found, o.Scratch != "":
		return []string{""}
	case o.Role != discovery.Host:
		return []string{":0"}
	}
	// A `phx start` may be on its way to that port.
	grace := otherPortGrace
	if own.Port() == link.DefaultPort {
		grace = usualPortGrace
	}
	ctx, cancel := context.WithTimeout(ctx, min(grace, o.SeedWait/2))
	defer cancel()
	for !anyAnswers(ctx, []string{own.String()}) {
		if cond.Sleep(ctx, pollInterval) != nil {
			return []string{":" + portOf(own.String()), ":0"}
		}
	}
	return []string{""}
}

func portOf(seed string) string {
	if _, port, err := net.SplitHostPort(seed); err == nil {
		return port
	}
	return strconv.Itoa(link.DefaultPort)
}

// FirstToken is for a host that finds no token in file. If its seed is an address of its
// own that is still free, it is to found the cluster and makes one. Otherwise it
// waits for the founder to, which helps where they share a home folder.
func (c Cluster) FirstToken(ctx context.Context, o Options, file string) (token.Token, error) {
	own, found := ownSeed(ctx, c.Seeds)
	if _, port, _ := net.SplitHostPort(o.Listen); found && (port == "" || port == portOf(own.String())) && !anyAnswers(ctx, c.Seeds) {
		return token.FindOrCreate(file)
	}
	defer c.noteWait(o)()
	ctx, cancel := context.WithTimeout(ctx, o.SeedWait)
	defer cancel()
	for {
		// A founder has stored its token before it listens.
		up := anyAnswers(ctx, c.Seeds)
		t, err := token.Find(file)
		if up || ctx.Err() != nil || !errors.Is(err, token.ErrMissing) {
			return t, err
		}
		_ = cond.Sleep(ctx, pollInterval) // the next round sees the end of ctx
	}
}

// anyAnswers reports whether something listens at one of the seeds.
func anyAnswers(ctx context.Context, seeds []string) bool {
	return slices.ContainsFunc(seeds, func(seed string) bool {
		return slices.ContainsFunc(discovery.ResolveSeed(ctx, seed), func(addr netip.AddrPort) bool {
			conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", addr.String())
			if err == nil {
				conn.Close()
			}
			return err == nil
		})
	})
}
