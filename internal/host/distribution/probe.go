package distribution

import (
	"context"
	"time"

	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// A link can be slow by distance or by rate, and an idle link of a low rate answers
// a ping as soon as any. So the delay that counts is the time from asking for a piece
// of some size until its last byte.
const (
	// That size is a probeShare of the file, and at most maxProbeBytes.
	probeShare    = 128
	maxProbeBytes = 256 << 10
	// slowPiece is a time beyond the round trip that is long enough to tell the rate.
	// It bounds what probes take of a slow link, however many cross it.
	slowPiece = 15 * time.Millisecond
	// The wait for a link is enough for a dial, and for a large file also for a dial back.
	minLinkWait, maxLinkWait = 300 * time.Millisecond, 1200 * time.Millisecond
	linkWaitPerByte          = 100 * time.Nanosecond
)

func probeBytes(size int64) int64 { return max(1, min(size/probeShare, maxProbeBytes)) }

// seekLink has the overlay look for a link to a node, and returns the route. Without a
// link, bytes would follow the backbone, which may cross a slow link there and back.
func (s *Service) seekLink(ctx context.Context, node peer.ID, size int64) routing.Route {
	if route, _ := s.net.Route(node); route.Hops > 1 {
		ctx, cancel := context.WithTimeout(ctx, min(maxLinkWait, minLinkWait+time.Duration(min(size, 1<<30))*linkWaitPerByte))
		defer cancel()
		_, _ = s.net.Ping(ctx, node) // what counts is the route that it leaves
	}
	route, _ := s.net.Route(node)
	return route
}

// probe returns the delay from a node, for a file of that size.
func (s *Service) probe(ctx context.Context, from peer.ID, size int64) time.Duration {
	route := s.seekLink(ctx, from, size)
	if from == s.net.ID() || route.Link == "shm" {
		return 0
	}
	c, err := serviceProbe.Open(ctx, s.net.RPC(), from, rpc.None{})
	if err != nil {
		return unreachable
	}
	defer closeWith(ctx, c.Conn)()
	delay := measure(probeBytes(size), func(n int64) time.Duration {
		start := time.Now()
		c.Send(uint32(n))
		if _, err := c.Receive(); err != nil {
			return unreachable
		}
		return time.Since(start)
	})
	// Each relay sends a copy too. That does not show in the time, as it forwards at once.
	return min(unreachable, max(1, min(delay, unreachable)*time.Duration(max(1, route.Hops))))
}

// measure returns the delay of a piece of full bytes. ask times one of any size.
//
// Pieces grow, which opens TCP's window and uses up the burst that a shaper allows.
// The last size is timed twice, as a busy node can only seem slower than it is.
func measure(full int64, ask func(bytes int64) time.Duration) time.Duration {
	roundTrip := ask(1)
	for n := (full + 15) / 16; ; n = min(4*n, full) {
		took := ask(n)
		if n == full || took >= roundTrip+slowPiece {
			took = min(took, ask(n))
		}
		if n == full || took >= roundTrip+slowPiece {
			roundTrip = min(roundTrip, took)
			return roundTrip + time.Duration(float64(took-roundTrip)*float64(full)/float64(n))
		}
	}
}

func serveProbe(_ context.Context, _ rpc.None, c rpc.Member[[]byte, uint32]) {
	for n, err := c.Receive(); err == nil && n <= maxProbeBytes; n, err = c.Receive() {
		c.Send(make([]byte, n))
	}
}
