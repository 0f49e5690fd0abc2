package ownership

import "slices"

// When frames are lost between processes that live on, the log can fork: each
// side fails the other, and may give out the same addresses. The rules here keep
// the sides apart, and see to it that nobody waits for another side's answer.

// Accepts reports whether to handle frames that come from an endpoint under the address
// self. The frames of a suspected process may have gaps, and a removed one may follow a
// log of its own. An address that our log has not given out yet may be a joiner's,
// unless we are the leader and so have the whole log.
func (r *Replica) Accepts(self uint64, at Endpoint) bool {
	if r.Suspects(self) {
		return false
	}
	if m := r.Member(self); m != nil {
		return m.Endpoint == at
	}
	return r.mayJoin(self) && !r.IsLeader()
}

// Suspects reports whether a member is taken to have failed, before the log says so.
func (r *Replica) Suspects(self uint64) bool { return slices.Contains(r.lost, self) }

func (r *Replica) mayJoin(self uint64) bool { return self > Base+r.index && self-Base <= r.MaxIndex() }

// MaxIndex returns an index that no replica of our log can be beyond. The leader
// stops maxLag entries ahead of us, except to record the failures of our
// members and of those who joined meanwhile.
func (r *Replica) MaxIndex() uint64 { return r.index + 2*maxLag + uint64(len(r.members)) }

// Term says which leader made the latest entry; see [Replica.Contradicts].
func (r *Replica) Term() uint64 { return r.term &^ Base }

// Contradicts reports whether a process follows another fork, given an index that
// both have reached and its term there. Our log may record its failure only later.
func (r *Replica) Contradicts(index, term uint64) bool {
	ours := r.Term()
	return term != 0 && ours != 0 && (term > ours || term < ours && index >= r.termStart)
}

// PassedOver reports whether this replica has deposed a member, and applied no entry that it made
// as leader. If that one lives and has taken over, the two follow different forks, although neither
// log records a failure of the other until this replica's own takeover is complete.
func (r *Replica) PassedOver(self uint64) bool { return r.term < self && self < r.floor }

// unknownSender is a process whose frames were accepted before our log admitted it.
type unknownSender struct {
	self uint64
	at   Endpoint
}

func (r *Replica) noteUnknown(self uint64, at Endpoint) {
	if s := (unknownSender{self, at}); r.Member(self) == nil && !slices.Contains(r.unknown, s) {
		r.unknown = append(r.unknown, s)
	}
}

// checkUnknown rejects the unknown senders whose addresses the log has passed without
// admitting them. With atEnd no more entries are to come, so it rejects all that are not members.
func (r *Replica) checkUnknown(atEnd bool) {
	r.unknown = slices.DeleteFunc(r.unknown, func(s unknownSender) bool {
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
func (r *Replica) Reject(at Endpoint) { r.send(at, r.encode(frame{Kind: kindReject})) }

// rejected handles a frame of kindReject or kindEvict. It looks for the endpoint, since a
// joiner that both sides admitted has an address on each.
func (r *Replica) rejected(by Endpoint, k kind) {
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

// withdraw ends the replica and tells the members, whose logs may not record its end.
func (r *Replica) withdraw() {
	if !r.evicted {
		r.evicted = true
		r.checkUnknown(true)
		for _, m := range r.members {
			r.sendTo(m.Self, r.encode(frame{Kind: kindReject}))
		}
	}
}

// afterRemoval tells those who may never see the entry c that it has removed them, or us.
func (r *Replica) afterRemoval(c Change) {
	ours := c.Op == Dissolve || c.Member.Self == r.self && (c.Op == Leave || c.Op == Fail)
	r.checkUnknown(ours)
	switch {
	case ours && (c.Op == Fail || r.takeover != nil):
		r.withdraw()
	case c.Op == Dissolve:
		r.evicted = true
	case c.Op == Fail && c.Granted: // it may be alive, and miss this entry
		r.Reject(c.Member.Endpoint)
	}
}
