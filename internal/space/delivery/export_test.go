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
	var stored int64
	for _, st := range p.allStates() {
		stored += st.cost()
	}
	if h := &p.handoff; h.unread.Empty() && h.bytes != 0 || h.storedBytes != stored || h.unread.Overlaps(p.Held()) {
		return fmt.Errorf("still accounts for %d bytes of states, %d of them stored, for %v", h.bytes, h.storedBytes, p.unopened())
	}
	return nil
}
