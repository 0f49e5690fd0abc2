package node

import (
	"context"
	"time"
)

const (
	// handOverRate is the bytes a second that a leave is counted on to move: a
	// quarter of a gigabit link, as nodes that began together also leave together.
	handOverRate = 32 << 20
	// lifetimeTick is how often a node with a lifetime looks at what it holds.
	lifetimeTick = 250 * time.Millisecond
)

// leaver is what a [Lifetime] needs to know of a [Node].
type leaver interface {
	Config() Config
	Leaving() <-chan struct{}
	Held() int64
	Driving() bool
}

// Lifetime is the time for which a node may exist, as under a batch system's limit.
type Lifetime struct {
	Began time.Time
	Span  time.Duration // 0 for no limit
}

// Left returns the time until the end.
func (l Lifetime) Left() time.Duration { return l.Span - time.Since(l.Began) }

// Bound returns a context that ends with the lifetime, or with ctx.
func (l Lifetime) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if l.Span == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, l.Left())
}

// Await returns when n must begin to leave in order to be gone in time, with the
// bytes that it holds then. It reports false if ctx ends first, or n is leaving already.
func (l Lifetime) Await(ctx context.Context, n leaver) (held int64, due bool) {
	// A short lifetime gets a small margin, so that it is mostly for work.
	margin := min(n.Config().LeaveTimeout, l.Span/4)
	var tick <-chan time.Time
	if l.Span > 0 {
		tick = time.Tick(lifetimeTick)
	}
	for {
		select {
		case <-ctx.Done():
			return 0, false
		case <-n.Leaving():
			return 0, false
		case <-tick:
		}
		held = n.Held()
		moving := time.Duration(float64(held) / handOverRate * float64(time.Second))
		if n.Driving() {
			moving *= 2 // the node's own jobs get the first half of a leave
		}
		if l.Left() <= margin+moving+lifetimeTick {
			return held, true
		}
	}
}
