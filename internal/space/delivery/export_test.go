package delivery

import "fmt"

// CheckAccounts is for a process whose space has read all its mail. It may keep only
// messages for IDs that nobody holds, and must account for nothing else.
func (p *Process) CheckAccounts() error {
	o := &p.outbox
	for pc := range o.parcels.all {
		for _, h := range p.Table().ByHolder(pc.ids) {
			// A leaver that waits for room at another process no longer reads at its own address.
			if !h.IDs.Contains(h.Holder) || !p.Table().Member(h.Holder).Leaving {
				return fmt.Errorf("still keeps a message for %v", h)
			}
		}
	}
	if o.parcels.first == nil && (o.bytes != 0 || o.waiting != 0 || len(o.accounts) != 0) {
		return fmt.Errorf("still accounts for %+v", *o)
	}
	if h := &p.handoff; len(h.states) == 0 && h.bytes != 0 || h.unopened.Overlaps(p.Held()) {
		return fmt.Errorf("still accounts for %d bytes of states, for %v", h.bytes, h.unopened)
	}
	return nil
}
