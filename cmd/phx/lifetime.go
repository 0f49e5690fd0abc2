package main

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/extend"
)

const (
	// handOverRate is the bytes a second that a leave is counted on to move: a
	// quarter of a gigabit link, as nodes that began together also leave together.
	handOverRate = 32 << 20
	// lifetimeTick is how often a node with a lifetime looks at what it holds.
	lifetimeTick = 250 * time.Millisecond
)

// holder is a part of a node that has bytes to hand over in a leave.
type holder interface{ Held() int64 }

// lifetime is the time that a node has left. The zero value has no end.
type lifetime struct {
	end time.Time
	// margin is what a leave gets beyond the time for its bytes.
	margin  time.Duration
	holders []holder
	drivers []extend.Waiter
}

// newLifetime keeps the margin of a short lifetime small, so that it is mostly for work.
func newLifetime(f nodeFlags) *lifetime {
	if f.lifetime == 0 {
		return &lifetime{}
	}
	span := time.Duration(f.lifetime)
	return &lifetime{end: f.began.Add(span), margin: min(time.Duration(f.leaveTimeout), span/4)}
}

// watching returns attach, and has l count what the node's parts hold.
func (l *lifetime) watching(attach func(extend.Parts) []extend.Service) func(extend.Parts) []extend.Service {
	return func(p extend.Parts) []extend.Service {
		services := attach(p)
		l.holders = []holder{p.Engine}
		for _, s := range services {
			if h, ok := s.(holder); ok {
				l.holders = append(l.holders, h)
			}
			if d, ok := s.(extend.Drainer); ok {
				l.drivers = append(l.drivers, d)
			}
		}
		return services
	}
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
func (l *lifetime) await(told, leaving <-chan struct{}) (held int64, due bool) {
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
		held = 0
		for _, h := range l.holders {
			held += h.Held()
		}
		moving := time.Duration(float64(held) / handOverRate * float64(time.Second))
		if slices.ContainsFunc(l.drivers, func(d extend.Waiter) bool { return len(d.Waiting()) > 0 }) {
			moving *= 2 // the node's own jobs get the first half of a leave
		}
		if time.Until(l.end) <= l.margin+moving+lifetimeTick {
			return held, true
		}
	}
}
