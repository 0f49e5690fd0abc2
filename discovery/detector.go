package discovery

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// A node is reachable while there is a route to it. A route ends in a link to the
// node, which is closed when the node stops answering.
const (
	// suspectAfter is how long a member is unreachable before it is Suspect.
	suspectAfter = time.Second
	// FailAfter is how long a member is unreachable before it is Failed. It is shorter for one
	// that had fallen silent or refuses dials, and longer for a new one or in a large cluster.
	FailAfter = 4 * time.Second
	// silenceDiscount is taken off for a node that had already been silent for
	// seconds when it lost its route.
	silenceDiscount = 2 * time.Second
	// refusalDiscount is taken off for a node whose link was reset, and whose port then
	// refused a dial. It can be no more, because a firewall looks the same. A node behind
	// one may learn of the reset only from its next ping, up to 2 s later, and then has to dial out.
	refusalDiscount = time.Second
	// firstRouteGrace is added for a node that is not present yet, because its first
	// route may have to wait for its dials to time out.
	firstRouteGrace = 4 * time.Second
	// gracePerNode is added for each node that has a route, because a large cluster
	// takes longer to replace a route.
	gracePerNode = 25 * time.Millisecond

	// A node that a witness has seen die is Failed as soon as it has no route. Until then
	// its last messages may be on their way through relays, and lastWordsWait bounds that.
	lastWordsWait = ReviewInterval
)

// expectFor is how long a node is expected after another member has reported a route to it.
const expectFor = 30 * time.Second

// Detector is the failure detector. It decides who is a member, and in what state, from
// the member list and the overlay's routes. It is a pure state machine, which
// [Membership] and the simulator run.
type Detector struct {
	records map[peer.ID]*record
	// due holds the records that the next review looks at: those that have
	// changed, and those that are unreachable. A review costs nothing for the rest.
	due        map[peer.ID]*record
	routed     int // how many nodes have a route
	generation int // of the member list
	probing
}

// record is what the detector knows about one node.
type record struct {
	meta       Metadata // its Revision is 0 until any has arrived
	listed     bool     // whether the member list has an entry for it
	generation int      // of the newest list that has had one
	moved      bool     // whether it has addresses that are yet to be reported
	leaving    bool
	abandoned  bool // whether its DriverWait no longer counts

	routed, hasFlow, silent, refused, dead bool // from the surveys
	// expected is when another member last reported a route to it. It is cleared once
	// this node has one.
	expected time.Time

	present bool
	state   State // as last reported, if present
	away    bool  // likewise

	unreachable      bool
	unreachableSince time.Duration
	excusedUntil     time.Duration // its absence until then does not count towards the timeout
}

// NewDetector returns the detector of a node that knows no other.
func NewDetector() *Detector {
	return &Detector{records: map[peer.ID]*record{}, due: map[peer.ID]*record{}}
}

// InDoubt reports whether another review is due after [ReviewInterval], even without news.
func (d *Detector) InDoubt() bool { return len(d.due) > 0 }

// record returns a node's record, which it creates if need be, and marks it as due.
func (d *Detector) record(id peer.ID) *record {
	rec := d.records[id]
	if rec == nil {
		rec = &record{}
		rec.meta.Contact.ID, rec.meta.Name = id, id.Short()
		d.records[id] = rec
	}
	d.due[id] = rec
	return rec
}

// List notes that memberlist has an entry for a node, and reports whether its
// metadata is newer than the detector's.
func (d *Detector) List(id peer.ID, meta Metadata, generation int) bool {
	rec := d.record(id)
	if generation >= d.generation {
		rec.listed, rec.generation = true, max(rec.generation, generation)
	}
	return rec.update(meta)
}

// update takes metadata if it is newer than the record's, and reports whether it was.
func (rec *record) update(meta Metadata) bool {
	if meta.Revision <= rec.meta.Revision {
		return false
	}
	rec.meta, rec.moved = meta, true
	return true
}

// Review returns the changes that a survey by the node self brings, in the order to report them.
func (d *Detector) Review(self Member, s routing.Survey) (changes []Member) {
	for _, e := range s.Endings {
		rec := d.record(e.Peer)
		rec.present, rec.unreachable, rec.away, rec.expected = false, false, false, time.Time{}
		if e.Left {
			changes = append(changes, rec.meta.member(Left))
		} else {
			changes = append(changes, rec.meta.member(Failed))
		}
	}
	endings := len(changes)

	for _, st := range s.Changed {
		rec := d.record(st.Peer)
		if rec.routed {
			d.routed--
		}
		// Silence and refusals count until the node has a route again.
		rec.silent = !st.Routed && (rec.silent || st.Silent)
		rec.refused = !st.Routed && (rec.refused || st.Refused)
		rec.dead = rec.dead || st.Dead
		if rec.routed, rec.hasFlow = st.Routed, st.Flow; rec.routed {
			d.routed++
			rec.expected = time.Time{}
		}
	}
	d.excuse(self, s.Now)
	for id, rec := range d.due {
		if rec.advance(s.Now, FailAfter+gracePerNode*time.Duration(d.routed), rec.wait(self)) {
			member := rec.meta.member(rec.state)
			member.Away = rec.away
			changes = append(changes, member)
		}
		if !rec.unreachable {
			delete(d.due, id)
		}
		if !rec.present && !rec.listed && !rec.hasFlow && !rec.routed && rec.expected.IsZero() {
			delete(d.records, id)
		}
	}
	slices.SortFunc(changes[endings:], byID)
	return changes
}

// advance updates the node's state, and reports whether there is a change to report. The node
// times out after limit, and is then Away until it has been unreachable for wait.
func (rec *record) advance(now, limit, wait time.Duration) bool {
	unreachable := (rec.present || rec.hasFlow) && (!rec.routed || rec.dead)
	if unreachable && !rec.unreachable {
		rec.unreachableSince = now
	}
	rec.unreachable = unreachable

	switch {
	case rec.dead && rec.routed:
		limit = lastWordsWait
	case rec.dead:
		limit = 0
	case !rec.present:
		limit += firstRouteGrace
	case rec.silent:
		limit -= silenceDiscount
	case rec.refused:
		limit -= refusalDiscount
	}
	state := Alive
	timedOut := unreachable && (rec.away || now-max(rec.unreachableSince, rec.excusedUntil) >= limit)
	switch {
	case timedOut && now-rec.unreachableSince >= wait:
		rec.present, rec.unreachable, rec.state, rec.away = false, false, Failed, false
		return true
	case !rec.present && (rec.meta.Revision == 0 || !rec.routed || rec.dead):
		return false
	case rec.leaving: // comes before Suspect, which would hide that it is leaving
		state = Leaving
	case unreachable && now-rec.unreachableSince >= suspectAfter:
		state = Suspect
	}
	changed := !rec.present || state != rec.state || timedOut != rec.away || rec.moved
	rec.present, rec.state, rec.away, rec.moved = true, state, timedOut, false
	return changed
}

// expect notes that another member has a route to a node.
func (d *Detector) expect(id peer.ID, now time.Time) {
	if rec := d.records[id]; rec == nil || !rec.routed {
		d.record(id).expected = now
	}
}

func (rec *record) isExpected(now time.Time) bool { return now.Sub(rec.expected) < expectFor }

// wants reports whether a node belongs on the member list.
func (d *Detector) wants(id peer.ID, now time.Time) bool {
	rec := d.records[id]
	return rec != nil && (rec.routed || rec.present || rec.isExpected(now))
}

// contact returns how to dial a node that the latest review has reported as present.
func (d *Detector) contact(id peer.ID) link.Contact { return d.records[id].meta.Contact }

func (d *Detector) isListed(id peer.ID) bool { return d.records[id] != nil && d.records[id].listed }

// stale counts the nodes that are remembered although they no longer belong on the list.
func (d *Detector) stale(now time.Time) int {
	return len(d.where(func(rec *record) bool { return !d.wants(rec.meta.Contact.ID, now) }))
}

// replaceList notes that the entries of earlier lists are gone. The next review
// forgets those of their nodes that have gone too.
func (d *Detector) replaceList(generation int) {
	d.generation = generation
	for id, rec := range d.records {
		if rec.generation < generation {
			d.record(id).listed, rec.expected = false, time.Time{}
		}
	}
}

// newcomers returns the nodes that have a route, and are not members yet.
func (d *Detector) newcomers() []peer.ID {
	return d.where(func(rec *record) bool { return rec.routed && !rec.present && !rec.dead })
}

// unlisted returns the nodes that have a route, but no entry on the list.
func (d *Detector) unlisted() []peer.ID {
	return d.where(func(rec *record) bool { return rec.routed && !rec.listed })
}

// reachable returns the nodes that have a route and an entry.
func (d *Detector) reachable() []peer.ID {
	return d.where(func(rec *record) bool { return rec.routed && rec.listed })
}

// leavers returns the nodes that have a route, and are leaving.
func (d *Detector) leavers() []peer.ID {
	return d.where(func(rec *record) bool { return rec.routed && rec.leaving })
}

// awaited returns the nodes that should soon have a route.
func (d *Detector) awaited(now time.Time) []peer.ID {
	return d.where(func(rec *record) bool { return rec.isExpected(now) && !rec.present })
}

func (d *Detector) where(match func(*record) bool) (ids []peer.ID) {
	for id, rec := range d.records {
		if match(rec) {
			ids = append(ids, id)
		}
	}
	return ids
}

func byID(a, b Member) int { return a.ID.Compare(b.ID) }
