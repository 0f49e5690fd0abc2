// Package resolve finds all the addresses that a seed stands for. A dial would
// settle for the first that answers, which may be the dialler's own.
package resolve

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/phx-grid/phx/internal/link"
)

// patience is that of a dial for its first reply.
const patience = 3 * time.Second

// Lookup is the resolver. Tests replace it, to keep their names from the machine's.
var Lookup = net.DefaultResolver.LookupNetIP

// Seed returns the addresses of host:port, or of a host with the default port.
// It returns none for a seed that is malformed or unknown.
func Seed(ctx context.Context, seed string) (addrs []netip.AddrPort) {
	host, port, err := link.SplitAddr(seed, link.DefaultPort)
	if err != nil {
		return nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), port)}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ips, _ := Lookup(ctx, "ip", host) // dialling the name tells what is wrong with it
	for _, ip := range ips {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), port))
	}
	return addrs
}
