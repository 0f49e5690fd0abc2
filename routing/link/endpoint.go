package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// AnswerTimeout bounds the wait for the first sign of life from an address.
	AnswerTimeout = 3 * time.Second
	// handshakeTimeout bounds the whole set-up, which a busy peer can draw out.
	handshakeTimeout = 10 * time.Second
	// bindTries bounds the search for a port that is free for both TCP and UDP.
	bindTries = 16
)

// transport is one kind of link.
type transport interface {
	kind() Kind
	listen(addr string) (net.Addr, error)
	// accept does not wait for the handshake, so that a slow dialler holds up
	// nobody else.
	accept(ctx context.Context) (incoming, error)
	// dial calls connected, if it can tell, once something is known to listen.
	dial(ctx context.Context, addr string, connected func()) (*Conn, error)
	close()
}

// Config describes an [Endpoint].
type Config struct {
	Token string
	// Kinds names the kinds of link to use. The default is all.
	Kinds []string
	// Network, if set, carries all links in place of the machine's sockets.
	Network Network
	// Logger, if set, is told of callers that are turned away.
	Logger *slog.Logger
	// Large, if set, reports whether the cluster is so large that links are to move to
	// shared memory only once traffic needs them.
	Large func() bool
}

// Endpoint is one node's end of all its links.
type Endpoint struct {
	identity   *identity
	log        *slog.Logger
	transports []transport // in order of preference
	shmPolicy  shmPolicy
	dials      atomic.Uint64
	bound      netip.AddrPort
	// allow refuses an address that the token is too short for.
	allow func(ctx context.Context, addr string) error

	mu      sync.Mutex
	contact Contact
}

// New returns an endpoint with a fresh identity. It can dial at once, and holds
// no socket until [Endpoint.Listen].
func New(cfg Config) (*Endpoint, error) {
	chosen, err := parseKinds(cfg.Kinds)
	if err != nil {
		return nil, err
	}
	self, err := newIdentity(cfg.Token)
	if err != nil {
		return nil, err
	}
	network := cfg.Network
	if network == nil {
		network = systemNetwork{}
	} else {
		chosen = []Kind{TCP}
	}
	e := &Endpoint{identity: self, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))}
	e.allow = func(ctx context.Context, addr string) error {
		host, _, err := SplitAddr(addr, DefaultPort)
		if err != nil || cfg.Network != nil {
			return err
		}
		return token.CheckHost(ctx, cfg.Token, host)
	}
	if len(chosen) == 1 && chosen[0] == SHM {
		chosen, e.shmPolicy.need = append(chosen, TCP), Required
	}
	for _, kind := range chosen {
		switch kind {
		case SHM:
			e.shmPolicy = shmPolicy{max(e.shmPolicy.need, Optional), cfg.Large}
		case TCP:
			e.transports = append(e.transports, &tcpTransport{tls: self.tls, network: network})
		case QUIC:
			e.transports = append(e.transports, &quicTransport{tls: self.tls, handshakeLimiter: newHandshakeLimiter(e.log)})
		}
	}
	return e, nil
}

// ID returns the endpoint's identity.
func (e *Endpoint) ID() peer.ID { return e.identity.id }

// Listen binds addr for every kind of link. Port 0 picks a free port. With no
// port it takes [DefaultPort] or else a free one, and with no host every
// interface. advertise, if given, replaces the addresses in [Endpoint.Contact].
func (e *Endpoint) Listen(addr string, advertise []string) error {
	host, port, err := SplitAddr(addr, DefaultPort)
	if err != nil {
		return err
	}
	for _, a := range append([]string{addr}, advertise...) {
		if err := e.allow(context.Background(), a); err != nil {
			return err
		}
	}
	err = e.bind(host, port)
	if _, asked, _ := SplitAddr(addr, 0); asked == 0 {
		for try := 0; err != nil && try < bindTries; try++ {
			err = e.bind(host, 0)
		}
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("cannot listen on %s: %w; choose another port, or port 0 for any that is free", addr, syscall.EADDRINUSE)
	case err != nil:
		return fmt.Errorf("cannot listen on %s: %w", joinAddr(host, port), cause(err))
	}
	if e.contact, err = newContact(e.ID(), e.bound, advertise); err != nil {
		e.Close()
	}
	return err
}

// bind gives all transports the address that the first of them got.
func (e *Endpoint) bind(host string, port uint16) error {
	addr := joinAddr(host, port)
	for _, t := range e.transports {
		got, err := t.listen(addr)
		if err == nil {
			e.bound, err = netip.ParseAddrPort(got.String())
		}
		if err != nil {
			e.Close()
			return err
		}
		addr = e.bound.String()
	}
	return nil
}

// Close releases the port. Close the links first: those over QUIC end with the
// port, and their peers would not be told.
func (e *Endpoint) Close() {
	for _, t := range e.transports {
		t.close()
	}
}

// Uses reports whether the endpoint has the given kind of link.
func (e *Endpoint) Uses(kind Kind) bool {
	return slices.ContainsFunc(e.transports, func(t transport) bool { return t.kind() == kind })
}
