package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"github.com/multiformats/go-multistream"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
)

const (
	defaultPort = 7471
	// nobody is an identity that no key has.
	nobody p2p.ID = "nobody"
)

// rendezvous is a rendezvous node that the user has named.
type rendezvous struct {
	host string
	port uint16
	id   p2p.ID // of whoever answered there last
}

func (r *rendezvous) String() string { return net.JoinHostPort(r.host, strconv.Itoa(int(r.port))) }

func parseRendezvous(addrs []string) ([]*rendezvous, error) {
	var named []*rendezvous
	for _, addr := range addrs {
		host, port, err := link.SplitAddr(addr, defaultPort)
		if err != nil || host == "" || port == 0 || strings.Contains(host, "/") { // as in a multiaddr
			return nil, fmt.Errorf("%q is not the address of a rendezvous: give host:port", addr)
		}
		named = append(named, &rendezvous{host: host, port: port})
	}
	return named, nil
}

// reachAll connects to all of named at once. It returns those that answer, and an
// error that tells of the rest.
func (h *host) reachAll(ctx context.Context, named []*rendezvous) (reached []p2p.ID, err error) {
	failures := cond.Map(named, func(r *rendezvous) error { return h.reach(ctx, r) })
	var silent []string
	for i, r := range named {
		if failures[i] != nil {
			silent = append(silent, fmt.Sprintf("%v (%s)", r, reason(failures[i])))
		} else if r.id != h.ID() {
			// The library adds it too, but too late for the lookup that follows.
			_, _ = h.table.RoutingTable().TryAddPeer(r.id, true, false) // a full bucket has others
			reached = append(reached, r.id)
		}
	}
	if len(silent) > 0 {
		err = fmt.Errorf("no rendezvous answers at %s: check the address, that `phx rendezvous` is running there, and any firewall",
			strings.Join(silent, ", "))
	}
	return reached, err
}

// reach makes sure of a connection to whoever is at r now.
func (h *host) reach(ctx context.Context, r *rendezvous) error {
	if r.id == h.ID() || h.Network().Connectedness(r.id) == network.Connected {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := h.identifyAny(ctx, r)
	if err != nil {
		return err
	}
	if r.id != found.ID {
		h.table.RoutingTable().RemovePeer(r.id)
	}
	if r.id = found.ID; r.id == h.ID() {
		return nil // rendezvous nodes may all be given one list
	}
	// Behind a forwarded port, the addresses that it tells of itself are no use.
	h.Peerstore().AddAddrs(found.ID, found.Addrs, time.Hour)
	return h.Connect(network.WithForceDirectDial(ctx, "it has just answered: no back-off"), found)
}

// identifyAny races the addresses of r's host, as some may be silent.
func (h *host) identifyAny(ctx context.Context, r *rendezvous) (p2p.AddrInfo, error) {
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, r.host)
	if err != nil {
		return p2p.AddrInfo{}, err
	}
	found := make(chan p2p.AddrInfo, len(ips))
	failures := cond.FirstToWork(ctx, ips, len(ips), func(ctx context.Context, ip net.IPAddr) error {
		info, err := h.identify(ctx, &net.TCPAddr{IP: ip.IP, Port: int(r.port), Zone: ip.Zone})
		if err == nil {
			found <- info
		}
		return err
	})
	if failures != nil {
		return p2p.AddrInfo{}, cmp.Or(failures...)
	}
	return <-found, nil
}

// identify learns who is at an address. libp2p dials only a known identity, but that
// changes with each start of a rendezvous. So this dials a wrong one, and reads the right
// one from the error.
func (h *host) identify(ctx context.Context, at *net.TCPAddr) (p2p.AddrInfo, error) {
	addr, err := manet.FromNetAddr(at)
	if err != nil {
		return p2p.AddrInfo{}, err
	}
	conn, err := h.tcp.Dial(ctx, addr, nobody)
	if mismatch, ok := errors.AsType[sec.ErrPeerIDMismatch](err); ok {
		return p2p.AddrInfo{ID: mismatch.Actual, Addrs: []multiaddr.Multiaddr{addr}}, nil
	}
	if err == nil {
		conn.Close()
		err = errors.New("it proved no identity")
	}
	return p2p.AddrInfo{}, err
}

// reason puts a failed dial in a few words, none of them libp2p's.
func reason(err error) string {
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return "no reply"
	}
	if e, ok := errors.AsType[*os.SyscallError](err); ok && strings.HasPrefix(e.Syscall, "connect") {
		return e.Err.Error()
	}
	if errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) {
		return "it speaks another protocol: if it is an earlier release of phx, upgrade it"
	}
	return "something else has that port"
}
