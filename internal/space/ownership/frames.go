package ownership

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/rpc"
)

// kind says what a frame is for.
type kind byte

const (
	kindRequest  kind = iota + 1 // to the leader: a request, as an entry without an index
	kindEntries                  // from the leader: entries of the log
	kindPosition                 // to the leader: the index applied
	kindSuspect                  // to the leader: a member to fail
	kindCollect                  // from a successor: all older members are deposed, so report
	kindReport                   // to a successor: the index applied, and the tail
	kindEvict                    // from a successor: the space has gone on without you
	kindReject                   // from anybody: I no longer take your frames
)

// frame is a message between two replicas. It leaves empty the fields that its kind does not need.
type frame struct {
	_    struct{} `cbor:",toarray"`
	Kind kind
	From uint64
	// Leader is the address by which the sender knows the leader, or the successor, that it writes to.
	Leader  uint64
	Number  uint64
	Entries []entry
}

// encode returns f as a frame from this replica.
func (r *Replica) encode(f frame) []byte {
	f.From = r.self
	return rpc.Marshal(&f)
}

func readFrame(data []byte) (f frame, err error) {
	if err := rpc.Unmarshal(data, &f); err != nil {
		return f, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	if f.Kind < kindRequest || f.Kind > kindReject || slices.ContainsFunc(f.Entries, entry.malformed) {
		return f, wire.ErrMalformed
	}
	return f, nil
}

func (e entry) malformed() bool {
	return e.Op < Join || e.Op > Ready || e.Op == Join && e.Joiner == nil || !Claimable.Covers(e.IDs) || !Claimable.Covers(e.Unread)
}

// snapshot is a [Table] as it travels.
type snapshot struct {
	Index          uint64
	Members        []Member
	Claims, Stored []interval.Run[Claim]
	Used           interval.Set
}

// Snapshot encodes the table for the process that its last entry admitted.
func (t *Table) Snapshot() []byte {
	return rpc.Marshal(snapshot{t.index, t.members, t.claims.Runs(), t.stored.Runs(), t.used.Among(Claimable)})
}

func readTable(data []byte) (Table, error) {
	var s snapshot
	if err := rpc.Unmarshal(data, &s); err != nil {
		return Table{}, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	t := Table{index: s.Index, members: s.Members}
	t.used.Put(s.Used.Intersect(Claimable), true)
	youngest := uint64(Base)
	for _, m := range t.members {
		if m.Self <= youngest {
			return t, wire.ErrMalformed
		}
		youngest = m.Self
	}
	if len(t.members) == 0 || t.index >= Foreign-Base-1 || youngest != Base+t.index || !t.fill(&t.claims, s.Claims) || !t.fill(&t.stored, s.Stored) {
		return t, wire.ErrMalformed
	}
	return t, nil
}

// fill puts claims into m, and reports whether they are in order and are those of members.
func (t *Table) fill(m *interval.Map[Claim], claims []interval.Run[Claim]) bool {
	var end uint64
	for _, c := range claims {
		foreignAddress := c.Hi > Base && (c.Lo != c.Value.Holder || c.Hi != c.Lo+1)
		if c.Lo < end || c.Hi <= c.Lo || foreignAddress || t.Member(c.Value.Holder) == nil {
			return false
		}
		m.Put(interval.Set{c.Span}, c.Value)
		end = c.Hi
	}
	return true
}
