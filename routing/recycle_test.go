package routing

import (
	"testing"

	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// A link may still be writing the body for the earlier flow.
func TestNoBodyIsUsedAgainOnceAFlowHasBeenReset(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		id := peer.ID{1}
		comesBack := func() bool {
			for range 100 { // a pool may drop some of what it is given
				body := buffer.Get(3 * flow.CopyBelow)
				if r.Recycle(id, body); &buffer.Get(len(body))[0] == &body[0] {
					return true
				}
			}
			return false
		}
		if r.Admit(id); !comesBack() {
			t.Error("the first flow uses no body again")
		}
		r.Sever(id)
		if !r.Admit(id) || comesBack() {
			t.Error("a body was used again after a reset")
		}
	})
}
