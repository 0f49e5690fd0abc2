package engine

import (
	"math"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// Clock is the time of one state machine.
type Clock struct {
	timer *time.Timer
	began time.Time
}

// NewClock returns a clock that calls tick when it has been asked to.
func NewClock(tick func()) Clock { return Clock{time.AfterFunc(math.MaxInt64, tick), time.Now()} }

// Now reads only the monotonic clock, and so costs half of what time.Now does.
func (c Clock) Now() time.Time { return c.began.Add(time.Since(c.began)) }

// WakeAt asks for a tick at t. It replaces any earlier request.
func (c Clock) WakeAt(t time.Time) { c.timer.Reset(time.Until(t)) }

// Stop cancels that request.
func (c Clock) Stop() { c.timer.Stop() }

// host is the [job.Host] of one state machine, whose lock guards it.
type host struct {
	Clock
	net  *routing.Overlay
	pump *routing.Pump // optional
}

func (e *Engine) newHost(tick func()) host {
	return host{Clock: NewClock(tick), net: e.cfg.Net}
}

func (h host) Dial(to peer.ID) delivery.Conn {
	return delivery.Conn{Address: []byte{byte(routing.ChannelJobs)}, Outlet: h.net.Outlet(to, h.pump)}
}
