package routing

import "github.com/phx-grid/phx/routing/peer"

// Dismiss says goodbye for a node whose process is known to have exited, so that
// nobody waits for it. Its messages may have been lost, so they must no longer matter.
func (o *Overlay) Dismiss(id peer.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stir()
	o.learnDeparture(departure{id, o.now})
}
