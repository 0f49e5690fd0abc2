package ownership

import (
	"maps"
	"slices"
)

const (
	// positionEvery is how many entries a replica applies between two reports
	// of its position to the leader.
	positionEvery = 256
	// maxLag is how far the leader runs ahead of the slowest replica. It
	// bounds the entries that are queued for that one, and kept by all.
	maxLag = 16 * positionEvery
)

// entry is one request in its place in the log.
type entry struct {
	Request
	Index uint64
	// Term is the address of the leader that made the entry. Leaders
	// follow each other by age, so terms only rise.
	Term uint64
	// Stable is an index that every replica was known to have reached.
	Stable uint64
}

// slot is the key of an entry that arrived early. It includes the sender, because after
// a fork another side's leader may still send us entries.
type slot struct{ from, index uint64 }

// Replica is one process's copy of a space's ownership log. Its owner feeds it with
// Submit, Receive and Lost, and then calls Next until nothing is left.
type Replica struct {
	Table
	self uint64
	send func(to Endpoint, frame []byte)

	drained bool
	greeted bool // whether it has written to its first leader

	leader    uint64
	submitted uint64
	pending   []Request      // our requests, until they appear in the log
	ahead     map[slot]entry // entries that arrived early, as a new leader's can
	tail      []entry        // entries that some replica may lack, for a successor to pass on
	stable    uint64
	// term is that of the latest entry, or 0 before the first, and termStart the
	// first index that we know to have that term.
	term, termStart uint64

	lost     []uint64 // members that we suspect to have failed
	floor    uint64   // members with lower addresses are deposed, and their entries ignored
	takeover *takeover
	evicted  bool
	unknown  []unknownSender

	// As leader, or about to be one:
	queue     []Request
	positions map[uint64]uint64
}

// Found returns the snapshot of a new space, whose only process is m.
func Found(m Member) []byte {
	t := Table{index: 1}
	t.admit(m)
	return t.Snapshot()
}

// NewReplica returns the replica of the process that the last entry before a snapshot
// admitted; see [Table.Snapshot]. The replica hands its frames to send, which must not
// block or keep them, and must deliver those for one endpoint in order.
func NewReplica(snapshot []byte, send func(to Endpoint, frame []byte)) (*Replica, error) {
	t, err := readTable(snapshot)
	if err != nil {
		return nil, err
	}
	return &Replica{
		Table:     t,
		self:      Base + t.index,
		send:      send,
		leader:    t.members[0].Self,
		ahead:     map[slot]entry{},
		positions: map[uint64]uint64{},
	}, nil
}

// Self returns this process's address.
func (r *Replica) Self() uint64 { return r.self }

// Drained reports whether [Replica.Next] has found nothing, and the replica has had no
// input since. It is much cheaper than Next, so it can be asked after every message.
func (r *Replica) Drained() bool { return r.drained }

// Evicted reports whether the space has gone on without this process,
// although its own log may never record that.
func (r *Replica) Evicted() bool { return r.evicted }

// IsLeader reports whether this replica is the leader, and has taken over.
func (r *Replica) IsLeader() bool { return r.leader == r.self && r.takeover == nil }

// Submit asks for a change and returns the request's number. Requests take
// effect exactly once and in order, whatever becomes of the leader.
func (r *Replica) Submit(req Request) uint64 {
	r.drained = false
	r.submitted++
	req.By, req.No = r.self, r.submitted
	r.pending = append(r.pending, req)
	r.forward(req)
	return req.No
}

func (r *Replica) forward(req Request) {
	if r.leader == r.self {
		r.queue = append(r.queue, req)
		return
	}
	r.sendToLeader(frame{Kind: kindRequest, Entries: []entry{{Request: req}}})
}

// Receive takes a frame from the replica at the given endpoint.
func (r *Replica) Receive(at Endpoint, data []byte) error {
	r.drained = false
	f, err := readFrame(data)
	if err != nil {
		return err
	}
	// Entries and collects come from older processes, which we must know.
	fromOlder := f.Kind == kindEntries || f.Kind == kindCollect
	switch {
	case f.Kind == kindEvict || f.Kind == kindReject:
		r.rejected(at, f.Kind)
	case !fromOlder && f.Leader != r.self, fromOlder && f.From < r.floor:
		r.Reject(at)
	case f.Kind == kindReport:
		r.takeReport(at, f)
	case r.Accepts(f.From, at) && (!fromOlder || r.Member(f.From) != nil):
		r.noteUnknown(f.From, at)
		r.handle(f)
	default:
		r.Reject(at)
	}
	return nil
}

func (r *Replica) handle(f frame) {
	switch f.Kind {
	case kindRequest:
		// The sender may know before we do that we are the leader.
		for _, e := range f.Entries {
			r.queue = append(r.queue, e.Request)
		}
	case kindEntries:
		r.buffer(f.From, f.Entries)
	case kindPosition:
		r.positions[f.From] = f.Number
	case kindSuspect:
		r.Lost(f.Number)
	case kindCollect:
		r.depose(f.From)
	default:
	}
}

func (r *Replica) buffer(from uint64, entries []entry) {
	for _, e := range entries {
		if e.Index > r.index && e.Index <= r.MaxIndex() {
			r.ahead[slot{from, e.Index}] = e
		}
	}
}

// Next applies the next entry of the log, if there is one.
func (r *Replica) Next() (Change, bool) {
	if r.evicted || r.Member(r.self) == nil {
		return Change{}, false
	}
	r.drained = true
	// A replica writes to each leader that it follows, so that a closed port tells it if that one has
	// gone. A joiner gets no other notice if its node has already given the leader's node up, and
	// so drops the leader's frames.
	if !r.greeted {
		r.greeted = true
		r.sendToLeader(frame{Kind: kindPosition, Number: r.index})
	}
	// Entries come first: a leader that seems dead may have left in order.
	i := slices.IndexFunc(r.members, func(m Member) bool { return m.Self >= r.floor })
	next := slot{r.members[i].Self, r.index + 1}
	e, ok := r.ahead[next]
	if !ok {
		if r.follow(); r.leader == r.self && r.tookOver() {
			e, ok = r.sequence()
		}
	}
	if !ok {
		r.checkUnknown(r.IsLeader())
		return Change{}, false
	}
	r.drained = false
	delete(r.ahead, next)
	if e.Term != r.term {
		r.term, r.termStart = e.Term, e.Index
	}
	r.stable = max(r.stable, e.Stable)
	r.tail = append(r.tail, e)
	for len(r.tail) > 1 && r.tail[0].Index < r.stable {
		r.tail = r.tail[1:]
	}
	if e.By == r.self {
		if len(r.pending) == 0 || r.pending[0].No != e.No || r.pending[0].Op != e.Op {
			r.withdraw() // we asked for no such thing, so this log is not ours
			return Change{}, false
		}
		r.pending = r.pending[1:]
	}
	c := r.apply(e.Request)
	if c.Op == Leave || c.Op == Fail {
		r.lost = slices.DeleteFunc(r.lost, func(self uint64) bool { return self == c.Member.Self })
		delete(r.positions, c.Member.Self)
		maps.DeleteFunc(r.ahead, func(s slot, _ entry) bool { return s.from == c.Member.Self })
	}
	r.afterRemoval(c)
	if r.index%positionEvery == 0 {
		r.sendToLeader(frame{Kind: kindPosition, Number: r.index})
	}
	return c, true
}

// follow finds the leader, the oldest member that is not suspected. To a new leader
// it repeats what the last one may not have passed on.
func (r *Replica) follow() {
	i := slices.IndexFunc(r.members, func(m Member) bool {
		return m.Self >= r.floor && !slices.Contains(r.lost, m.Self)
	})
	oldest := r.members[i].Self
	if i > 0 {
		r.depose(oldest)
	}
	if oldest == r.leader {
		return
	}
	r.leader = oldest
	r.sendToLeader(frame{Kind: kindPosition, Number: r.index})
	for _, self := range r.lost {
		r.sendToLeader(frame{Kind: kindSuspect, Number: self})
	}
	for _, req := range r.pending {
		r.forward(req)
	}
}

// sequence makes the next entry and sends it to all.
func (r *Replica) sequence() (entry, bool) {
	e := entry{Index: r.index + 1, Term: r.self, Stable: r.index}
	for _, m := range r.members {
		if m.Self != r.self {
			e.Stable = min(e.Stable, max(r.positions[m.Self], r.stable, m.Self-Base))
		}
	}
	var ok bool
	if e.Request, ok = r.nextRequest(e.Index-e.Stable > maxLag); !ok {
		return entry{}, false
	}
	w := r.encode(frame{Kind: kindEntries, Entries: []entry{e}})
	for _, m := range r.members {
		r.sendTo(m.Self, w)
	}
	return e, true
}

// nextRequest puts failures first, even while all other requests wait for
// a slow replica, since that may be the one that has failed.
func (r *Replica) nextRequest(wait bool) (Request, bool) {
	for _, m := range r.members {
		if m.Self < r.floor || slices.Contains(r.lost, m.Self) {
			return Request{Op: Fail, Subject: m.Self}, true
		}
	}
	for !wait && len(r.queue) > 0 {
		req := r.queue[0]
		r.queue = r.queue[1:]
		if m := r.Member(req.By); m != nil && req.No == m.Requests+1 {
			return req, true
		}
	}
	return Request{}, false
}

// Lost tells the replica that frames to or from a member may have been lost.
// They cannot be sent again, so one process's report is enough to fail the member.
func (r *Replica) Lost(self uint64) {
	mayBeMember := r.Member(self) != nil || r.mayJoin(self)
	if self == r.self || !mayBeMember || slices.Contains(r.lost, self) {
		return
	}
	r.lost, r.drained = append(r.lost, self), false
	if self != r.leader {
		r.sendToLeader(frame{Kind: kindSuspect, Number: self})
	}
}

// depose makes successor the leader, in place of all who are older.
func (r *Replica) depose(successor uint64) {
	if successor <= r.floor || successor > r.self {
		return
	}
	r.floor = successor
	clear(r.ahead)
	if successor == r.self {
		r.takeover = &takeover{}
		return
	}
	r.sendTo(successor, r.encode(frame{Kind: kindReport, Leader: successor, Number: r.index, Entries: r.tail}))
}

func (r *Replica) sendTo(self uint64, data []byte) {
	if m := r.Member(self); m != nil && self != r.self {
		r.send(m.Endpoint, data)
	}
}

func (r *Replica) sendToLeader(f frame) {
	f.Leader = r.leader
	r.sendTo(r.leader, r.encode(f))
}
