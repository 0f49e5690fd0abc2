package dht

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"time"

	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p-kad-dht/records"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
)

// recordLife lets a member miss several renewals. Nothing else removes a record.
const recordLife = 8 * renewPause

// contactLife is how long the address book keeps a record's sealed contact. libp2p
// recognizes its own entries there by their lifetimes, and erases those whenever a peer
// connects. So a contact needs a longer lifetime than any of them.
var contactLife = peerstore.RecentlyConnectedAddrTTL + recordLife

// ServerConfig describes a rendezvous node. Every field is optional.
type ServerConfig struct {
	// Listen is the host:port to listen on, for TCP. Port 0 picks a free one. The
	// default is every interface, on port 7471.
	Listen string
	// Peers are the host:ports of other rendezvous nodes to form one DHT with. They
	// need not be up yet, and the node's own address may be among them.
	Peers []string
	// Logger is told of peers that do not answer. By default the node is silent.
	Logger *slog.Logger
}

// Server is a standing rendezvous node. It serves any number of clusters, and
// keeps their records in memory only.
type Server struct {
	host *host
	addr string
	stop func() // ends keepPeers
}

// Serve starts a rendezvous node, which runs until [Server.Close]. ctx bounds only
// the start, in which each of cfg.Peers is tried once.
func Serve(ctx context.Context, cfg ServerConfig) (*Server, error) {
	peers, err := parseRendezvous(cfg.Peers)
	if err != nil {
		return nil, err
	}
	h, err := newHost(kad.Mode(kad.ModeServer), kad.RoutingTableRefreshPeriod(time.Minute), kad.ProviderManagerOpts(
		records.ProvideValidity(recordLife), records.ProviderAddrTTL(contactLife), records.CleanupInterval(recordLife)))
	if err != nil {
		return nil, err
	}
	addr, err := h.listen(cfg.Listen)
	if err != nil {
		_ = h.close() // the failure to listen is the one to report
		return nil, err
	}
	_, unreached := h.reachAll(ctx, peers)
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	stop := cond.Go(context.Background(), func(ctx context.Context) { h.keepPeers(ctx, peers, unreached, log) })
	return &Server{h, addr, stop}, nil
}

// Addr returns a host:port to give as a [Cluster]'s rendezvous.
func (s *Server) Addr() string { return s.addr }

// Close stops the node. Clusters that were found through it carry on.
func (s *Server) Close() error {
	s.stop()
	return s.host.close()
}

// keepPeers connects again to peers that have restarted, and so know nobody.
func (h *host) keepPeers(ctx context.Context, peers []*rendezvous, unreached error, log *slog.Logger) {
	for warned := false; len(peers) > 0 && ctx.Err() == nil; {
		if unreached != nil && !warned {
			log.Warn("going on without a peer, and trying again", "why", unreached)
		}
		warned = unreached != nil
		if cond.Sleep(ctx, outagePause) == nil {
			_, unreached = h.reachAll(ctx, peers)
		}
	}
}

// listen binds the port, and returns an address that others can dial.
func (h *host) listen(listen string) (string, error) {
	name, port, err := link.SplitAddr(listen, defaultPort)
	if err != nil {
		return "", fmt.Errorf("cannot listen on %q: give host:port", listen)
	}
	listen = net.JoinHostPort(name, strconv.Itoa(int(port)))
	at, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil {
		return "", fmt.Errorf("cannot listen on %s: %w", listen, err)
	}
	everywhere := at.IP == nil || at.IP.IsUnspecified()
	if everywhere {
		at.IP = net.IPv4zero
	}
	if at, err = h.bind(at); err != nil {
		return "", fmt.Errorf("cannot listen on %s (%w): choose another address or port", listen, err)
	}
	if !everywhere {
		return at.String(), nil
	}
	_, _ = h.bind(&net.TCPAddr{IP: net.IPv6zero, Port: at.Port}) // the machine may have no IPv6
	return netip.AddrPortFrom(link.InterfaceIPs()[0], uint16(at.Port)).String(), nil
}

// bind returns at with the port that it was given.
func (h *host) bind(at *net.TCPAddr) (*net.TCPAddr, error) {
	addr, err := manet.FromNetAddr(at)
	if err != nil {
		return nil, err
	}
	if err := h.Network().(*swarm.Swarm).AddListenAddr(addr); err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return nil, err
	}
	// All of a host's listeners have the same port.
	bound, err := manet.ToNetAddr(h.Network().ListenAddresses()[0])
	if err != nil {
		return nil, err
	}
	return &net.TCPAddr{IP: at.IP, Zone: at.Zone, Port: bound.(*net.TCPAddr).Port}, nil
}
