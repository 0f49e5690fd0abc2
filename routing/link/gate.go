package link

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"
)

// These count QUIC handshakes that are under way.
const (
	// From verifyFrom on, a caller must first show that it gets packets at its
	// address. That takes a round trip, and no memory here.
	verifyFrom = 64
	// From rationFrom on, a host that has hostRation gets no more.
	rationFrom = maxQUICHandshakes / 2
	hostRation = 8

	maxQUICHandshakes = 1024
)

var errCrowded = errors.New("too many handshakes")

// gate bounds incoming QUIC handshakes. It cannot be a [Lobby], because quic-go
// has no way to end one before its time. So it keeps room for other hosts instead.
type gate struct {
	log      *slog.Logger
	warnings rate.Sometimes

	mu     sync.Mutex
	total  int
	byHost map[netip.Addr]int
}

func newGate(log *slog.Logger) *gate {
	return &gate{log: log, warnings: rate.Sometimes{Interval: time.Minute}, byHost: map[netip.Addr]int{}}
}

func (g *gate) mustVerify(net.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.total >= verifyFrom
}

// passKey finds, in a connection's context, the function that ends its count.
type passKey struct{}

// enter counts a handshake until its connection ends, or until [passed].
func (g *gate) enter(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	host := addrPort(client.RemoteAddr).Addr()
	if !g.take(host) {
		g.warnings.Do(func() { g.log.Warn("too many unfinished QUIC handshakes on the port: refusing more", "from", host) })
		return nil, errCrowded
	}
	release := sync.OnceFunc(func() { g.release(host) })
	context.AfterFunc(ctx, release)
	return context.WithValue(ctx, passKey{}, release), nil
}

// passed ends the count of a connection whose handshake is complete.
func passed(conn *quic.Conn) { conn.Context().Value(passKey{}).(func())() }

func (g *gate) take(host netip.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.total == maxQUICHandshakes || g.total >= rationFrom && g.byHost[host] >= hostRation {
		return false
	}
	g.total++
	g.byHost[host]++
	return true
}

func (g *gate) release(host netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.total--
	if g.byHost[host]--; g.byHost[host] == 0 {
		delete(g.byHost, host)
	}
}
