package distribution

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// stallLimit is how long a receiver may stand still while its parent has more.
	stallLimit = 5 * time.Second
	// After giveUpLimit, whatever parents it has tried, it has failed. Its disk gets
	// syncLimit at the end, when nothing shows how far that has come.
	giveUpLimit = time.Minute
	syncLimit   = 10 * time.Minute
)

// bypass joins the chain around a node. The order of the rest stays, and with it
// the number of times that a slow link is crossed.
func (t *tracker) bypass(now time.Time, s index) {
	if s == origin {
		return
	}
	t.entries[s].avoided = true
	above := max(t.entries[s].parent, origin)
	for child, e := range t.entries {
		if e.parent == s {
			t.attach(now, index(child), above)
		}
	}
}

// skipParent has a receiver pull from its parent's parent. Others that pull from that
// parent stay, because the fault may be this receiver's own.
func (t *tracker) skipParent(now time.Time, s index) {
	if parent := t.entries[s].parent; parent != origin {
		t.entries[parent].avoided = true
		t.attach(now, s, max(t.entries[parent].parent, origin))
	}
}

// checkProgress repairs the chain around stalled receivers, and gives them up in the end.
func (t *tracker) checkProgress(now time.Time) {
	for s, e := range t.entries {
		if e.finished() {
			continue
		}
		if e.report.Phase == waiting || e.unplaced() || e.report.Phase == receiving && t.entries[e.parent].report.Have <= e.report.Have {
			e.movedAt = now
		}
		limit := giveUpLimit
		if e.report.Phase == syncing {
			limit = syncLimit
		}
		switch still := now.Sub(e.movedAt); {
		case still >= limit:
			t.drop(now, index(s), fmt.Errorf("it has made no progress for %v", limit))
		case e.report.Phase != receiving || min(still, now.Sub(e.attachedAt)) < stallLimit:
		case now.Sub(e.starvedAt) < stallLimit/2: // it asks, and its parent does not deliver
			t.skipParent(now, index(s))
		default:
			t.bypass(now, index(s))
		}
	}
}

// useRelay has a receiver pull from the relay between it and its parent, if that
// takes part. The bytes would leave the relay anyway, and need not come to it twice.
func (t *tracker) useRelay(now time.Time, s index, node peer.ID) {
	relay := index(slices.IndexFunc(t.entries, func(e *entry) bool { return e.node == node && e.supplies() && !e.unplaced() }))
	if relay < 0 || relay == s {
		return
	}
	for above := relay; above != noParent; above = t.entries[above].parent {
		if above == s {
			t.attach(now, relay, t.entries[s].parent)
			break
		}
	}
	t.attach(now, s, relay)
}
