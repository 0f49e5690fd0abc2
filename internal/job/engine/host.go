package engine

import (
	"math"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// host is the [job.Host] of one state machine, whose lock guards it.
type host struct {
	net   *routing.Overlay
	timer *time.Timer
	began time.Time
	pump  *routing.Pump // optional
}

func (e *Engine) newHost(tick func()) host {
	return host{net: e.cfg.Net, timer: time.AfterFunc(math.MaxInt64, tick), began: time.Now()}
}

func (h host) Dial(to peer.ID) delivery.Conn {
	return delivery.Conn{Address: []byte{byte(routing.ChannelJobs)}, Outlet: h.net.Outlet(to, h.pump)}
}

// Now reads one clock, where time.Now reads two.
func (h host) Now() time.Time { return h.began.Add(time.Since(h.began)) }

func (h host) WakeAt(t time.Time) { h.timer.Reset(time.Until(t)) }
