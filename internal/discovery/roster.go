package discovery

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

// A node is well while there is a route to it, which ends in a link that it keeps
// answering on. These are the times for which it must be unwell to be Suspect, and
// to be Failed.
const (
	suspectAfter = time.Second
	failAfter    = 4 * time.Second
	// silenceCredit is taken off for a node that had been silent for seconds
	// when it lost its route.
	silenceCredit = 2 * time.Second
	// strangerPatience is added for a node that has never been present: its
	// first route may wait for its dials to time out.
	strangerPatience = 4 * time.Second
	// crowdPatience is added for each node that has a route. In a large cluster,
	// a route that is being replaced passes more nodes, which each wait longer.
	crowdPatience = 25 * time.Millisecond
)

// roster decides who is a member, from what gossip and the overlay say. It is a
// pure state machine.
//
// Gossip alone will not do. It cannot tell a leave from a crash, it tells a
// joiner of nodes that have just gone, and it knows nothing of lost messages.
type roster struct {
	records map[peer.ID]*record
	// due holds the records that the next review looks at: those that have been
	// touched, and those that are unwell. A review costs nothing for the rest.
	due    map[peer.ID]*record
	routed int
}

type record struct {
	card   card
	listed bool // whether gossip holds it to be alive
	moved  bool // whether it has addresses that are yet to be reported

	routed, hasFlow, silent bool
	// lost tells that the node has lost its route, here or at a seed, and has none
	// since. Gossip lists a node that has crashed for many seconds more.
	lost bool

	present bool
	state   State // as last reported, if present

	unwell      bool
	unwellSince time.Duration
}

// record returns a node's record, for changing.
func (r *roster) record(id peer.ID) *record {
	rec := r.records[id]
	if rec == nil {
		rec = &record{}
		rec.card.contact.ID, rec.card.name = id, id.Short()
		r.records[id] = rec
	}
	r.due[id] = rec
	return rec
}

// learn reports whether the card is newer than the one at hand.
func (r *roster) learn(c card, gossiped bool) bool {
	rec := r.record(c.contact.ID)
	rec.listed = rec.listed || gossiped
	if c.edition <= rec.card.edition {
		return false
	}
	rec.moved = rec.moved || !slices.Equal(rec.card.contact.Addrs, c.contact.Addrs)
	rec.card = c
	return true
}

// review returns the changes that a survey brings, in the order to report them.
func (r *roster) review(s overlay.Survey) (changes []Member) {
	for _, e := range s.Endings {
		rec := r.record(e.Peer)
		rec.present, rec.unwell, rec.lost = false, false, true
		if e.Left {
			changes = append(changes, rec.card.member(Left))
		} else {
			changes = append(changes, rec.card.member(Failed))
		}
	}
	endings := len(changes)

	for _, st := range s.Changed {
		rec := r.record(st.Peer)
		if rec.routed {
			r.routed--
		}
		// Silence counts until the node has a route again.
		rec.silent = !st.Routed && (rec.silent || st.Silent)
		rec.lost = !st.Routed && (rec.lost || rec.routed)
		if rec.routed, rec.hasFlow = st.Routed, st.Flow; rec.routed {
			r.routed++
		}
	}
	for id, rec := range r.due {
		if rec.advance(s.Now, failAfter+crowdPatience*time.Duration(r.routed)) {
			changes = append(changes, rec.card.member(rec.state))
		}
		if !rec.unwell {
			delete(r.due, id)
		}
		if !rec.present && !rec.listed && !rec.hasFlow && !rec.routed {
			delete(r.records, id)
		}
	}
	slices.SortFunc(changes[endings:], byID)
	return changes
}

// advance reports whether there is a new state to report.
func (rec *record) advance(now, limit time.Duration) bool {
	unwell := (rec.present || rec.hasFlow) && !rec.routed
	if unwell && !rec.unwell {
		rec.unwellSince = now
	}
	rec.unwell = unwell

	if !rec.present {
		limit += strangerPatience
	} else if rec.silent {
		limit -= silenceCredit
	}
	state := Alive
	switch {
	case unwell && now-rec.unwellSince >= limit:
		rec.present, rec.unwell, rec.state = false, false, Failed
		return true
	case !rec.present && (rec.card.edition == 0 || !rec.routed):
		return false
	case rec.card.leaving: // outranks Suspect, so that a leaver never seems to stay
		state = Leaving
	case unwell && now-rec.unwellSince >= suspectAfter:
		state = Suspect
	}
	changed := !rec.present || state != rec.state || rec.moved
	rec.present, rec.state, rec.moved = true, state, false
	return changed
}

// lacksCard reports whether a node has yet to be introduced.
func (r *roster) lacksCard(id peer.ID) bool {
	rec := r.records[id]
	return rec == nil || rec.card.edition == 0
}

// unlisted returns the nodes that can be reached although gossip does not list
// them: it has missed a joiner, or has given up on the far side of a partition.
func (r *roster) unlisted() (ids []peer.ID) {
	for id, rec := range r.records {
		if rec.routed && !rec.listed {
			ids = append(ids, id)
		}
	}
	return ids
}

// losses returns the nodes that gossip lists although they are lost.
func (r *roster) losses() (ids []peer.ID) {
	for id, rec := range r.records {
		if rec.listed && rec.lost {
			ids = append(ids, id)
		}
	}
	return ids
}

// hearOfLoss takes one of another node's losses.
func (r *roster) hearOfLoss(id peer.ID) {
	if rec := r.records[id]; rec != nil && !rec.routed {
		rec.lost = true
	}
}

// awaited returns the nodes that gossip lists and that should soon have a route.
func (r *roster) awaited() (ids []peer.ID) {
	for id, rec := range r.records {
		if rec.listed && !rec.present && !rec.lost {
			ids = append(ids, id)
		}
	}
	return ids
}

func byID(a, b Member) int { return a.ID.Compare(b.ID) }
