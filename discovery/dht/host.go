package dht

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	golog "github.com/ipfs/go-log/v2"
	kad "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/crypto"
	p2p "github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/gologshim"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
)

const (
	// protocolPrefix keeps this DHT from ever mixing with a public one.
	protocolPrefix = "/phx"
	requestTimeout = 4 * time.Second
	// maxStreams bounds those that a peer opens on one connection. It needs one for
	// the DHT, and two for a moment to identify itself.
	maxStreams = 16
)

// host is a libp2p host with a fresh identity, and its part of the DHT. It is put
// together from parts, as libp2p.New would bring relays, port mapping and more
// transports, and their memory.
type host struct {
	*basichost.BasicHost
	tcp   *tcp.TcpTransport
	table *kad.IpfsDHT
}

// silence stops libp2p's two logging systems, which write to standard error.
var silence = sync.OnceFunc(func() {
	if os.Getenv("GOLOG_LOG_LEVEL") == "" {
		gologshim.SetDefaultHandler(slog.DiscardHandler)
		golog.SetAllLoggers(golog.LevelFatal)
	}
})

func newHost(options ...kad.Option) (_ *host, err error) {
	silence()
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the DHT: %w", err)
		}
	}()
	key, _, err := crypto.GenerateEd25519Key(nil)
	if err != nil {
		return nil, err
	}
	h := &host{}
	if h.tcp, err = newTransport(key); err != nil {
		return nil, err
	}
	if h.BasicHost, err = newBasicHost(key, h.tcp); err != nil {
		return nil, err
	}
	h.Start()
	options = append(options, kad.ProtocolPrefix(protocolPrefix), kad.BootstrapPeers(), kad.DisableValues())
	if h.table, err = kad.New(h.BasicHost, options...); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func newTransport(key crypto.PrivKey) (*tcp.TcpTransport, error) {
	// The default leaves its limits to a resource manager, and there is none.
	muxer := *yamux.DefaultTransport
	muxer.MaxIncomingStreams, muxer.MaxStreamWindowSize = maxStreams, muxer.InitialStreamWindowSize
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: &muxer}}
	// libp2p's TLS checks certificates' dates, and fails between clocks an hour apart.
	// Noise has no dates.
	security, err := noise.New(noise.ID, key, muxers)
	if err != nil {
		return nil, err
	}
	up, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, nil, nil)
	if err != nil {
		return nil, err
	}
	// With SO_REUSEPORT, a second rendezvous would share a port in silence.
	return tcp.NewTCPTransport(up, nil, nil, tcp.DisableReuseport())
}

func newBasicHost(key crypto.PrivKey, transport *tcp.TcpTransport) (*basichost.BasicHost, error) {
	id, err := p2p.IDFromPrivateKey(key)
	if err != nil {
		return nil, err
	}
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(peers.AddPrivKey(id, key), peers.AddPubKey(id, key.GetPublic())); err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	bus := eventbus.NewBus()
	network, err := swarm.NewSwarm(id, peers, bus,
		swarm.WithDialTimeout(requestTimeout), swarm.WithDialTimeoutLocal(requestTimeout),
		// After an outage, the detector would refuse the dials that end it.
		swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, errors.Join(err, peers.Close())
	}
	var h *basichost.BasicHost
	if err = network.AddTransport(transport); err == nil {
		h, err = basichost.NewHost(network, &basichost.HostOpts{EventBus: bus, UserAgent: "phx"})
	}
	if err != nil {
		return nil, errors.Join(err, network.Close(), peers.Close())
	}
	return h, nil
}

func (h *host) close() error { return errors.Join(h.table.Close(), h.Close()) }
