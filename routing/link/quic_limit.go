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
	// From verifyFrom on, a dialler must first show that it gets packets at its
	// address. That takes a round trip, and no memory here.
	verifyFrom = 64
	// From limitHostsFrom on, a host that has maxPerHost gets no more.
	limitHostsFrom = maxQUICHandshakes / 2
	maxPerHost     = 8

	maxQUICHandshakes = 1024
)

var errTooManyHandshakes = errors.New("too many handshakes")

// handshakeLimiter bounds incoming QUIC handshakes. It cannot be a [Pending], because quic-go
// has no way to end one before its time. So it keeps room for other hosts instead.
type handshakeLimiter struct {
	log      *slog.Logger
	warnings rate.Sometimes

	mu     sync.Mutex
	total  int
	byHost map[netip.Addr]int
}

func newHandshakeLimiter(log *slog.Logger) *handshakeLimiter {
	return &handshakeLimiter{log: log, warnings: rate.Sometimes{Interval: time.Minute}, byHost: map[netip.Addr]int{}}
}

func (g *handshakeLimiter) mustVerify(net.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.total >= verifyFrom
}

// releaseKey finds, in a connection's context, the function that ends its count.
type releaseKey struct{}

// enter counts a handshake until its connection ends, or until [handshakeDone].
func (g *handshakeLimiter) enter(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	host := addrPort(client.RemoteAddr).Addr()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.total == maxQUICHandshakes || g.total >= limitHostsFrom && g.byHost[host] >= maxPerHost {
		g.warnings.Do(func() { g.log.Warn("too many unfinished QUIC handshakes on the port: refusing more", "from", host) })
		return nil, errTooManyHandshakes
	}
	g.total++
	g.byHost[host]++
	release := sync.OnceFunc(func() { g.release(host) })
	context.AfterFunc(ctx, release)
	return context.WithValue(ctx, releaseKey{}, release), nil
}

// handshakeDone ends the count of a connection whose handshake is complete.
func handshakeDone(conn *quic.Conn) { conn.Context().Value(releaseKey{}).(func())() }

func (g *handshakeLimiter) release(host netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.total--
	if g.byHost[host]--; g.byHost[host] == 0 {
		delete(g.byHost, host)
	}
}
