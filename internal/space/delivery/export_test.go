package delivery

import "fmt"

// CheckAccounts is for a process whose space has read all its mail. It may keep only
// messages for IDs that nobody holds, and must account for nothing else.
func (p *Process) CheckAccounts() error {
	o := &p.outbox
	kept := p.allOutgoing()
	for _, out := range kept {
		if held := p.Table().ByHolder(out.ids); len(held) > 0 {
			return fmt.Errorf("still keeps a message for %v", held)
		}
	}
	if len(kept) == 0 && (o.bytes != 0 || len(o.waiting.byFlushes) != 0 || len(o.accounts) != 0) {
		return fmt.Errorf("still accounts for %+v", *o)
	}
	var stored int64
	for _, st := range p.allStates() {
		stored += st.cost()
	}
	if h := &p.transfers; h.unread.Empty() && h.bytes != 0 || h.storedBytes != stored || h.unread.Overlaps(p.Held()) {
		return fmt.Errorf("still accounts for %d bytes of states, %d of them stored, for %v", h.bytes, h.storedBytes, p.unopened())
	}
	return nil
}
