package ownership

import "slices"

// When frames are lost between processes that live on, the log can fork: each
// side fails the other, and may give out the same addresses. The rules here keep
// the sides apart, and see to it that nobody waits for another side's answer.

// Accepts reports whether frames count that come from the given endpoint in the
// name of an address. Those of a process that is lost may have gaps, and one
// that is removed may go by a log of its own. An address beyond our log may be
// that of a joiner, unless ours is the log's end.
func (r *Replica) Accepts(self uint64, at Endpoint) bool {
	if slices.Contains(r.lost, self) {
		return false
	}
	if m := r.Member(self); m != nil {
		return m.Endpoint == at
	}
	return r.mayJoin(self) && !r.IsLeader()
}

func (r *Replica) mayJoin(self uint64) bool { return self > Base+r.index && self-Base <= r.MaxIndex() }

// MaxIndex returns an index that no replica of our log can be beyond. The
// leader waits for us after maxLag entries, but for the failures of our
// members and of those who joined meanwhile.
func (r *Replica) MaxIndex() uint64 { return r.index + 2*maxLag + uint64(len(r.members)) }

// Term says which leader made the latest entry; see [Replica.Contradicts].
func (r *Replica) Term() uint64 { return r.term &^ Base }

// Contradicts reports whether a process goes by another fork, given an index that
// both have reached and its term there. Its failure may be some entries away.
func (r *Replica) Contradicts(index, term uint64) bool {
	ours := r.Term()
	return term != 0 && ours != 0 && (term > ours || term < ours && index >= r.termStart)
}

// stranger is a process that was heeded before the log told of it.
type stranger struct {
	self uint64
	at   Endpoint
}

func (r *Replica) noteStranger(self uint64, at Endpoint) {
	if s := (stranger{self, at}); r.Member(self) == nil && !slices.Contains(r.strangers, s) {
		r.strangers = append(r.strangers, s)
	}
}

// checkStrangers disowns those that the log has passed over, or, at its end, all
// that it has not admitted.
func (r *Replica) checkStrangers(atEnd bool) {
	r.strangers = slices.DeleteFunc(r.strangers, func(s stranger) bool {
		if r.mayJoin(s.self) && !atEnd {
			return false
		}
		if m := r.Member(s.self); m == nil || m.Endpoint != s.at {
			r.Reject(s.at)
		}
		return true
	})
}

// Reject tells a process that this one no longer answers it.
func (r *Replica) Reject(at Endpoint) { r.send(at, r.frame(kindReject)) }

// dismissed takes a disowning or an expulsion. It goes by the endpoint, since a
// joiner that both sides admitted has an address on each.
func (r *Replica) dismissed(by Endpoint, k kind) {
	i := slices.IndexFunc(r.members, func(m Member) bool { return m.Endpoint == by })
	if i < 0 || slices.Contains(r.lost, r.members[i].Self) {
		return
	}
	// Our leave may have been granted by an entry that died with its leader.
	leaving := slices.ContainsFunc(r.pending, func(req Request) bool { return req.Op == Leave })
	if leaving || k == kindEvict && r.members[i].Self >= r.floor {
		r.withdraw()
	} else {
		r.Lost(r.members[i].Self)
	}
}

// withdraw ends the replica in a way that the others' logs may not tell of.
func (r *Replica) withdraw() {
	if !r.evicted {
		r.evicted = true
		r.checkStrangers(true)
		for _, m := range r.members {
			r.tell(m.Self, r.frame(kindReject))
		}
	}
}

// part sends the farewells that an entry calls for.
func (r *Replica) part(c Change) {
	ours := c.Op == Dissolve || c.Member.Self == r.self && (c.Op == Leave || c.Op == Fail)
	r.checkStrangers(ours)
	switch {
	case ours && (c.Op == Fail || r.takeover != nil):
		r.withdraw()
	case c.Op == Dissolve:
		r.evicted = true
	case c.Op == Fail && c.Granted: // it may be alive, and miss this entry
		r.Reject(c.Member.Endpoint)
	}
}
