package delivery

import "fmt"

// CheckAccounts is for a process whose space has read all its mail. It may keep only
// messages for IDs that nobody holds, and must account for nothing else.
func (p *Process) CheckAccounts() error {
	o := &p.outbox
	parcels := p.parcels()
	for _, pc := range parcels {
		if held := p.Table().ByHolder(pc.ids); len(held) > 0 {
			return fmt.Errorf("still keeps a message for %v", held)
		}
	}
	if len(parcels) == 0 && (o.bytes != 0 || len(o.accounts) != 0) {
		return fmt.Errorf("still accounts for %+v", *o)
	}
	if h := &p.handoff; len(h.states) == 0 && h.bytes != 0 || h.unopened.Overlaps(p.Held()) {
		return fmt.Errorf("still accounts for %d bytes of states, for %v", h.bytes, h.unopened)
	}
	return nil
}
