package dht

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	kad "github.com/libp2p/go-libp2p-kad-dht"
	pb "github.com/libp2p/go-libp2p-kad-dht/pb"
	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/link"
)

// directory is a client's view of one cluster's records. It listens nowhere and
// stores nothing for others. Its methods must not be called concurrently.
type directory struct {
	host  *host
	named []*rendezvous
	keys  keys
	// hungUp has a value after a connection to a rendezvous has ended.
	hungUp chan struct{}

	// The own record is sealed again only when it changes: a rendezvous would keep
	// each sealing as one more address.
	plain  []byte
	sealed multiaddr.Multiaddr
}

func openDirectory(c Cluster, secret string) (*directory, error) {
	if len(c.Rendezvous) == 0 {
		return nil, fmt.Errorf("no rendezvous to find the cluster %q at", c.Name)
	}
	d := &directory{hungUp: make(chan struct{}, 1)}
	var err error
	if d.named, err = parseRendezvous(c.Rendezvous); err != nil {
		return nil, err
	}
	for _, r := range d.named { // a rendezvous can test guesses against the lookup key
		if err := token.CheckHost(context.Background(), secret, r.host); err != nil {
			return nil, err
		}
	}
	if d.keys, err = deriveKeys(secret, c.Name); err != nil {
		return nil, err
	}
	// The named rendezvous nodes may know of others, which a short token must not reach either.
	allowed := kad.AddressFilter(func(addrs []multiaddr.Multiaddr) []multiaddr.Multiaddr {
		return multiaddr.FilterAddrs(addrs, func(a multiaddr.Multiaddr) bool { return !token.Short(secret) || manet.IsIPLoopback(a) })
	})
	if d.host, err = newHost(kad.Mode(kad.ModeClient), kad.DisableAutoRefresh(), allowed); err != nil {
		return nil, err
	}
	d.host.Network().Notify(&network.NotifyBundle{DisconnectedF: func(network.Network, network.Conn) {
		cond.Offer(d.hungUp, struct{}{})
	}})
	return d, nil
}

func (d *directory) close() { _ = d.host.close() } // a client has nothing to lose

// exchange writes own, unless it is nil, to the rendezvous nodes closest to the
// cluster's key, and then returns all their records.
//
// The library's Provide and FindProviders would not do: they take addresses from
// the host, stop at 20 records, and do not tell an empty list from no answer.
func (d *directory) exchange(ctx context.Context, own *link.Contact) ([]record, error) {
	if own != nil {
		if plain := encodeContact(*own); !bytes.Equal(plain, d.plain) {
			sealed, err := d.keys.seal(plain)
			if err != nil {
				return nil, fmt.Errorf("make the node's record: %w", err)
			}
			d.plain, d.sealed = plain, sealed
		}
	}
	servers, unreached := d.servers(ctx)
	answers := cond.Map(servers, func(id p2p.ID) *pb.Message { return d.ask(ctx, id, own != nil) })
	switch answers = slices.DeleteFunc(answers, func(m *pb.Message) bool { return m == nil }); {
	case len(answers) > 0:
		return d.read(answers), nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case unreached != nil:
		return nil, unreached
	}
	return nil, errors.New("the rendezvous took the connection but gave no answer: check that it is a running `phx rendezvous`")
}

// servers returns the rendezvous nodes that keep the cluster's records, and why
// some of the named ones are not among them. Those learnt from the DHT stand in
// for named ones that have gone.
func (d *directory) servers(ctx context.Context) ([]p2p.ID, error) {
	reached, err := d.host.reachAll(ctx, d.named)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	closest, _ := d.host.table.GetClosestPeers(ctx, string(d.keys.lookup)) // even a part helps
	all := slices.Concat(reached, closest)
	slices.Sort(all)
	return slices.Compact(all), err
}

// ask returns one rendezvous's records, or nil. The write has no answer, but it
// goes first on the same stream, so it is in force before the read.
func (d *directory) ask(ctx context.Context, id p2p.ID, write bool) *pb.Message {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sender := d.host.table.MessageSender()
	if write {
		put := pb.NewMessage(pb.Message_ADD_PROVIDER, d.keys.lookup, 0)
		put.ProviderPeers = pb.RawPeerInfosToPBPeers([]p2p.AddrInfo{{ID: d.host.ID(), Addrs: []multiaddr.Multiaddr{d.sealed}}})
		if sender.SendMessage(ctx, id, put) != nil {
			return nil
		}
	}
	answer, err := sender.SendRequest(ctx, id, pb.NewMessage(pb.Message_GET_PROVIDERS, d.keys.lookup, 0))
	if err != nil {
		// The connection may be to a machine that has vanished.
		_ = d.host.Network().ClosePeer(id)
		return nil
	}
	return answer
}

// read returns each genuine record in answers once.
func (d *directory) read(answers []*pb.Message) []record {
	present := map[string]bool{}
	for _, answer := range answers {
		for _, provider := range answer.GetProviderPeers() {
			for _, addr := range provider.GetAddrs() {
				present[string(addr)] = present[string(addr)] || provider.GetConnection() == pb.Message_CONNECTED
			}
		}
	}
	var records []record
	for raw, present := range present {
		if addr, err := multiaddr.NewMultiaddrBytes([]byte(raw)); err == nil {
			if contact, ok := d.keys.open(addr); ok {
				records = append(records, record{contact, present})
			}
		}
	}
	return records
}
