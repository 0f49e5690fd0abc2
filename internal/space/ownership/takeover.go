package ownership

import "slices"

// takeover is a successor's work after a leader has died. The last entries
// may have reached only some replicas, and those have acted on them. So the
// successor collects every survivor's tail and brings all to the end of the
// longest, before it makes an entry of its own. A replica that has reported
// takes no more entries from the deposed.
type takeover struct {
	asked   []uint64
	reports []report
}

type report struct {
	at       Endpoint
	self     uint64
	position uint64
}

func (r *Replica) takeReport(at Endpoint, f frame) {
	m := r.Member(f.From)
	removed := f.From <= Base+r.index && (m == nil || m.Endpoint != at)
	if !removed && !slices.Contains(r.lost, f.From) {
		r.depose(r.self)
		if r.takeover != nil && !r.forked(f.Entries) {
			r.takeover.reports = append(r.takeover.reports, report{at, f.From, f.Number})
			r.buffer(r.self, f.Entries)
			return
		}
	}
	// It has left already, or has applied entries that were lost with their leader.
	if m != nil && m.Endpoint == at {
		r.Lost(f.From)
	}
	r.send(at, r.encode(frame{Kind: kindEvict}))
}

// forked reports whether a tail contradicts ours. That happens only with a
// replica that an earlier takeover took for dead.
func (r *Replica) forked(tail []entry) bool {
	return slices.ContainsFunc(tail, func(theirs entry) bool {
		ours, ok := r.ahead[slot{r.self, theirs.Index}]
		if since := r.entriesAfter(theirs.Index - 1); len(since) > 0 && since[0].Index == theirs.Index {
			ours, ok = since[0], true
		}
		return ok && ours.Term != theirs.Term
	})
}

func (r *Replica) entriesAfter(index uint64) []entry {
	if index >= r.index {
		return nil
	}
	return r.tail[len(r.tail)-int(min(r.index-index, uint64(len(r.tail)))):]
}

// tookOver advances the takeover, if there is one, and reports whether it is over.
func (r *Replica) tookOver() bool {
	t := r.takeover
	if t == nil {
		return true
	}
	// Catch the reporters up at once: a joiner cannot report before its
	// contact has seen the entry that admits it.
	for i := range t.reports {
		if rep := &t.reports[i]; rep.position < r.index {
			r.send(rep.at, r.encode(frame{Kind: kindEntries, Entries: r.entriesAfter(rep.position)}))
			rep.position = r.index
		}
	}
	complete := true
	for _, m := range r.members {
		if slices.ContainsFunc(t.reports, func(rep report) bool { return rep.at == m.Endpoint && rep.self != m.Self }) {
			r.Lost(m.Self) // it uses an address from another fork
		}
		reported := slices.ContainsFunc(t.reports, func(rep report) bool { return rep.self == m.Self })
		if m.Self <= r.self || reported || slices.Contains(r.lost, m.Self) {
			continue
		}
		complete = false
		if !slices.Contains(t.asked, m.Self) {
			t.asked = append(t.asked, m.Self)
			r.sendTo(m.Self, r.encode(frame{Kind: kindCollect}))
		}
	}
	if !complete {
		return false
	}
	for _, rep := range t.reports {
		if m := r.Member(rep.self); m == nil || m.Endpoint != rep.at {
			r.send(rep.at, r.encode(frame{Kind: kindEvict}))
		}
	}
	// Entries beyond a gap are dropped, and the addresses that they gave out will be given again.
	clear(r.ahead)
	r.lost = slices.DeleteFunc(r.lost, func(self uint64) bool { return r.Member(self) == nil })
	r.queue = slices.DeleteFunc(r.queue, func(req Request) bool { return r.Member(req.By) == nil })
	r.takeover = nil
	return true
}
