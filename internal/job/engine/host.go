package engine

import (
	"time"

	"github.com/phx-grid/phx/internal/space/departed"
	"github.com/phx-grid/phx/routing/peer"
)

// host is the real world for one state machine, whose lock guards it.
type host struct {
	net   *departed.Nodes
	tick  func()
	timer *time.Timer
}

func (h *host) Now() time.Time { return time.Now() }

func (h *host) Send(to peer.ID, head, body []byte) { h.net.Send(to, head, body) }

func (h *host) WakeAt(t time.Time) {
	if h.timer == nil {
		h.timer = time.AfterFunc(time.Until(t), h.tick)
		return
	}
	h.timer.Reset(time.Until(t))
}

func (h *host) stop() {
	if h.timer != nil {
		h.timer.Stop()
	}
}
