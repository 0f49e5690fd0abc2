package main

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

// load is what a node's leave would have to do.
type load interface {
	Held() int64
	Driving() bool
}

// lifetime is the time that a node has left. The zero value has no end.
type lifetime struct {
	end time.Time
	// margin is what a leave gets beyond the time for its bytes.
	margin time.Duration
}

// newLifetime keeps the margin of a short lifetime small, so that it is mostly for work.
func newLifetime(f nodeFlags) *lifetime {
	if f.lifetime == 0 {
		return &lifetime{}
	}
	span := time.Duration(f.lifetime)
	return &lifetime{end: f.began.Add(span), margin: min(time.Duration(f.leaveTimeout), span/4)}
}

// bound returns a context that ends with the lifetime, or with ctx.
func (l *lifetime) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if l.end.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, l.end)
}

// await returns when it is time to leave, with the bytes that are held then. It
// reports false if told or leaving has ended first.
func (l *lifetime) await(n load, told, leaving <-chan struct{}) (held int64, due bool) {
	var tick <-chan time.Time
	if !l.end.IsZero() {
		tick = time.Tick(lifetimeTick)
	}
	for {
		select {
		case <-told:
			return 0, false
		case <-leaving:
			return 0, false
		case <-tick:
		}
		held = n.Held()
		moving := time.Duration(float64(held) / handOverRate * float64(time.Second))
		if n.Driving() {
			moving *= 2 // the node's own jobs get the first half of a leave
		}
		if time.Until(l.end) <= l.margin+moving+lifetimeTick {
			return held, true
		}
	}
}
