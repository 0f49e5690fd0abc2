// Package ownership keeps the ownership log of one space: its processes, and which of
// them holds which IDs.
//
// Every process has a replica. The oldest one is the leader, which does
// nothing but put requests into one order and send them to all. Each replica
// applies that log to its own [Table] and so reaches the same decisions: that
// makes a claim exclusive and all or nothing, and it leaves the leader with
// nothing that its successor does not have. Unlike Raft, it needs no majority: both
// sides of a partition go on, and package splitbrain later dissolves one.
//
// The package is a state machine, with no goroutine, clock or socket. table.go has the
// requests and what they do, replica.go how the log is replicated, takeover.go what follows
// a leader's crash, forks.go how the sides of a split stay apart, and frames.go the encoding.
package ownership

import (
	"slices"
	"sort"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/peer"
)

// Base is the end of the IDs that can be claimed. Above it, each process has
// one address of its own: Base plus the index of the entry that admitted it.
// So addresses are never used twice, and a lower one is an older process.
const Base = 1 << 62

// Foreign is where the addresses begin that no log gives out. They stand for the
// senders of messages that were brought over from another side of a split.
const Foreign = Base + Base/2

// maxUsed is the most intervals in which a table remembers the IDs that were ever held.
const maxUsed = 1 << 10

// Claimable is every ID below [Base].
var Claimable = interval.Range(0, Base)

// MaxClaims is the most intervals that a space's claims are kept in. It bounds
// every table, and keeps a snapshot under 50 MB.
const MaxClaims = 1 << 20

// Endpoint is where frames for one process go. A node never reuses a port.
type Endpoint struct {
	Node peer.ID
	Port uint64
}

// Member is one process of a space.
type Member struct {
	Endpoint
	Self uint64
	Name string
	// MailHolder marks a process without an app, which only holds the messages
	// that the others left behind.
	MailHolder bool
	Leaving    bool
	// Ready is set once a mail holder of a frozen side knows which mail is its own.
	Ready bool

	Requests uint64       // the number of its latest request in the log
	Released interval.Set // the IDs that it still held when it closed
}

// Claim says who holds an ID. The zero Claim is nobody's.
type Claim struct {
	_      struct{} `cbor:",toarray"`
	Holder uint64
	// Epoch is the index of the entry that granted the claim.
	Epoch   uint64
	Request uint64 // the number of the holder's request for it
}

// Op is the kind of a [Request].
type Op byte

// The requests. "The sender" is the process that makes one.
const (
	Join       Op = iota + 1 // admit Joiner, unless the side is frozen
	Assume                   // give the sender IDs, if all are free, the table has room, and it has their states as of index Ref
	Retract                  // free those of IDs that the sender's request number Ref was granted
	Release                  // free those of IDs that the sender holds
	Take                     // give the sender IDs, if Subject has held them all since index Ref
	BeginLeave               // mark the sender as leaving
	ReleaseAll               // free all that the sender holds
	Leave                    // remove the sender
	Dissolve                 // evict every process
	Fail                     // remove Subject and free its IDs; only the leader asks
	Store                    // make the sender store the states of IDs in Subject's place
	Restore                  // make the sender store the states of Unread, from another side; those of IDs were lost
	Freeze                   // begin to dissolve: nobody joins any more, and no mail is handed over
	Ready                    // mark the sender as ready for the Dissolve
)

// Request asks for one change to the table.
type Request struct {
	Op Op
	// By and No are the process that asks and the number of its request.
	By, No  uint64
	IDs     interval.Set `json:",omitzero"`
	Subject uint64       `json:",omitzero"`
	Ref     uint64       `json:",omitzero"`
	Joiner  *Member      `json:",omitzero"`
	// Unread is the IDs for which the sender has states that no app has read. It goes on
	// storing those of the IDs that it releases.
	Unread interval.Set `json:",omitzero"`
}

// HolderIDs is a set of IDs and the process that has, or had, them.
type HolderIDs struct {
	Holder uint64
	IDs    interval.Set
}

// Change is what one entry of the log did to the table.
type Change struct {
	Request
	Granted bool
	// Member is the process that joined, began to leave, left or failed.
	Member Member
	// Revoked lists the claims that ended, by their former holders.
	Revoked []HolderIDs
	// Freed is what a process that left or failed did not hand over.
	Freed interval.Set
	// Stored lists the processes that stored states of the request's IDs. If it is granted, they drop them.
	Stored []HolderIDs
	// Again is set if an Assume is refused only because its sender lacks current copies of those states.
	Again bool
	// Lost is the IDs whose stored states are gone.
	Lost interval.Set
	// Fresh is the IDs of a granted Assume that nobody has held before.
	Fresh interval.Set
}

// Table is the state of a space after some prefix of its log.
type Table struct {
	index   uint64
	members []Member // oldest first
	claims  interval.Map[Claim]
	// stored says who has the unread states of IDs that nobody holds, and since when.
	stored interval.Map[Claim]
	// used has every ID that was ever held, and beyond maxUsed intervals those between them.
	used interval.Map[bool]
	// A snapshot lacks these, since nobody joins once they are set.
	frozen, dissolved bool
}

// Frozen reports whether this side of a split is about to dissolve, or has.
func (t *Table) Frozen() bool { return t.frozen }

// Dissolved reports whether the log has ended with a Dissolve.
func (t *Table) Dissolved() bool { return t.dissolved }

// Index returns the number of entries applied.
func (t *Table) Index() uint64 { return t.index }

// Members returns the processes, oldest first. The next entry changes the slice.
func (t *Table) Members() []Member { return t.members }

// Claims returns who holds what. Each process holds its own address too. The next entry changes the map.
func (t *Table) Claims() *interval.Map[Claim] { return &t.claims }

// Member returns the process with the address self, or nil.
func (t *Table) Member(self uint64) *Member {
	i := sort.Search(len(t.members), func(i int) bool { return t.members[i].Self >= self })
	if i == len(t.members) || t.members[i].Self != self {
		return nil
	}
	return &t.members[i]
}

// HeldSince returns those of ids that holder has held, under one claim, since
// the entry with the given index or longer.
func (t *Table) HeldSince(ids interval.Set, holder, index uint64) interval.Set {
	keep := func(c Claim) bool { return c.Holder == holder && c.Epoch <= index }
	if len(ids) == 1 { // most messages have one destination: allocate nothing
		if c, same := t.claims.At(ids[0].Lo); keep(c) && ids[0].Hi <= same.Hi {
			return ids
		}
	}
	return t.claims.Where(ids, keep)
}

// ByHolder groups those of ids that are held by their holders.
func (t *Table) ByHolder(ids interval.Set) []HolderIDs { return byHolder(&t.claims, ids) }

func byHolder(claims *interval.Map[Claim], ids interval.Set) []HolderIDs {
	var out []HolderIDs
	for sp, c := range claims.Within(ids) {
		i := slices.IndexFunc(out, func(h HolderIDs) bool { return h.Holder == c.Holder })
		if i < 0 {
			i, out = len(out), append(out, HolderIDs{Holder: c.Holder})
		}
		out[i].IDs = append(out[i].IDs, sp)
	}
	for i := range out {
		out[i].IDs = interval.Collect(out[i].IDs)
	}
	return out
}

// Departed returns those of ids that are addresses which no process has any
// more, or ever will.
func (t *Table) Departed(ids interval.Set) interval.Set {
	if len(ids) == 0 || ids[len(ids)-1].Hi <= Base {
		return nil
	}
	if len(ids) == 1 { // as for a reply: allocate nothing
		if c, same := t.claims.At(ids[0].Lo); c.Holder != 0 && ids[0].Hi <= same.Hi {
			return nil
		}
	}
	past := ids.Intersect(interval.Set{{Lo: Base, Hi: Base + t.index + 1}, {Lo: Foreign, Hi: 2 * Base}})
	return past.Subtract(t.claims.Among(past))
}

// apply is the only way in which a table changes. It must depend on nothing
// but the table and the request.
func (t *Table) apply(req Request) Change {
	t.index++
	c := Change{Request: req}
	if req.Op == Fail {
		t.remove(&c, req.Subject)
		return c
	}
	by := t.Member(req.By)
	if by == nil {
		return c
	}
	by.Requests = req.No
	switch req.Op {
	case Join:
		if !t.frozen {
			c.Member, c.Granted = t.admit(*req.Joiner), true
		}
	case Assume:
		if t.claims.Intervals()+len(req.IDs) <= MaxClaims && len(t.ByHolder(req.IDs)) == 0 {
			t.assume(&c)
		}
	case Retract:
		t.revoke(&c, t.claims.Where(req.IDs, func(cl Claim) bool {
			return cl.Holder == req.By && cl.Request == req.Ref
		}))
	case Release:
		t.revoke(&c, t.HeldSince(req.IDs, req.By, t.index))
	case Take:
		// A leaver is given nothing new, but it may take back its own offer.
		allowed := !by.Leaving || req.Subject == req.By
		if allowed && t.HeldSince(req.IDs, req.Subject, req.Ref).Covers(req.IDs) {
			t.revoke(&c, req.IDs)
			t.grant(&c)
		}
	case BeginLeave:
		by.Leaving = true
		c.Member, c.Granted = *by, true
	case ReleaseAll:
		by.Released = t.HeldSince(Claimable, req.By, t.index)
		t.revoke(&c, by.Released)
	case Leave:
		t.remove(&c, req.By)
	case Store:
		if !by.Leaving {
			ids := t.storedBy(req.Subject, req.IDs)
			c.Stored = []HolderIDs{{req.Subject, ids}}
			t.store(&c, ids)
		}
	case Restore:
		// A state is out of date if its ID has been used on this side, or has a state here.
		late := t.used.Among(req.Unread).Union(t.stored.Among(req.Unread))
		c.Stored, c.Lost = []HolderIDs{{req.By, late}}, req.IDs.Union(late)
		t.store(&c, req.Unread.Subtract(late))
	case Freeze:
		t.frozen = true
	case Ready:
		by.Ready = true
	case Dissolve:
		t.dissolved = true
	default:
	}
	return c
}

func (t *Table) admit(m Member) Member {
	m.Self = Base + t.index
	t.members = append(t.members, m)
	t.claims.Put(interval.Range(m.Self, m.Self+1), Claim{Holder: m.Self, Epoch: t.index})
	return m
}

// assume grants free IDs, if the process has copies of exactly the states that are stored for them.
func (t *Table) assume(c *Change) {
	c.Stored = byHolder(&t.stored, c.IDs)
	stored := t.stored.Among(c.IDs)
	newer := t.stored.Where(c.IDs, func(cl Claim) bool { return cl.Epoch > c.Ref })
	if c.Again = !newer.Empty() || !slices.Equal(stored, c.Unread); !c.Again {
		t.stored.Put(stored, Claim{})
		c.Fresh = c.IDs.Subtract(t.used.Among(c.IDs))
		t.grant(c)
	}
}

func (t *Table) storedBy(self uint64, ids interval.Set) interval.Set {
	return t.stored.Where(ids, func(c Claim) bool { return c.Holder == self })
}

func (t *Table) store(c *Change, ids interval.Set) {
	c.Granted = true
	t.stored.Put(ids, Claim{Holder: c.By, Epoch: t.index})
}

func (t *Table) grant(c *Change) {
	c.Granted = true
	t.claims.Put(c.IDs, Claim{Holder: c.By, Epoch: t.index, Request: c.No})
	if t.used.Put(c.IDs, true); t.used.Intervals() > maxUsed {
		used := t.used.Among(Claimable)
		t.used.Put(interval.Range(used[0].Lo, used[len(used)-1].Hi), true)
	}
}

func (t *Table) revoke(c *Change, ids interval.Set) {
	c.Revoked = t.ByHolder(ids)
	t.claims.Put(ids, Claim{})
	t.store(c, ids.Intersect(c.Unread))
}

func (t *Table) remove(c *Change, self uint64) {
	m := t.Member(self)
	if m == nil {
		return
	}
	held := t.HeldSince(Claimable, self, t.index)
	c.Member, c.Freed, c.Granted = *m, held.Union(m.Released), true
	t.claims.Put(held.Union(interval.Range(self, self+1)), Claim{})
	c.Lost = t.storedBy(self, Claimable)
	t.stored.Put(c.Lost, Claim{})
	t.members = slices.DeleteFunc(t.members, func(m Member) bool { return m.Self == self })
}
