package discovery

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/phx-grid/phx/routing/link"
)

// lookupTimeout is as long as a dial waits for its first reply.
const lookupTimeout = 3 * time.Second

// lookup is the resolver. Tests replace it, so that they do not ask the machine's.
var lookup = net.DefaultResolver.LookupNetIP

// ResolveSeed returns all the addresses of host:port, or of a host with the default
// port. A dial would settle for the first that answers, which may be the dialler's own.
// It returns none for a seed that is malformed or unknown.
func ResolveSeed(ctx context.Context, seed string) (addrs []netip.AddrPort) {
	host, port, err := link.SplitAddr(seed, link.DefaultPort)
	if err != nil {
		return nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), port)}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, _ := lookup(ctx, "ip", host) // dialling the name tells what is wrong with it
	for _, ip := range ips {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), port))
	}
	return addrs
}
