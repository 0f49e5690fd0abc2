package ownership

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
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

// frame is a message between two replicas. Every kind has all the fields, and leaves those
// that it does not need empty.
type frame struct {
	kind kind
	from uint64
	// leader is the address by which the sender knows the leader, or the successor, that it writes to.
	leader  uint64
	number  uint64
	entries []entry
}

// encode returns f as a frame from this replica.
func (r *Replica) encode(f frame) []byte {
	w := make(wire.Writer, 0, 64)
	w.Byte(byte(f.kind))
	w.Uint(r.self - Base)
	w.Uint(f.leader &^ Base)
	w.Uint(f.number)
	w.Count(len(f.entries))
	for _, e := range f.entries {
		w.Uint(e.index)
		w.Uint(e.term)
		w.Uint(e.stable)
		e.write(&w)
	}
	return w
}

func readFrame(r *wire.Reader) frame {
	f := frame{kind: kind(r.Byte()), from: Base + r.Uint(), leader: Base + r.Uint(), number: r.Uint()}
	if f.kind < kindRequest || f.kind > kindReject {
		r.Fail()
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		f.entries = append(f.entries, entry{index: r.Uint(), term: r.Uint(), stable: r.Uint(), Request: readRequest(r)})
	}
	return f
}

func (req Request) write(w *wire.Writer) {
	w.Byte(byte(req.Op))
	w.Uint(req.By)
	w.Uint(req.No)
	req.IDs.Write(w)
	w.Uint(req.Subject)
	w.Uint(req.Ref)
	req.Unread.Write(w)
	if req.Op == Join {
		req.Joiner.write(w)
	}
}

func readRequest(r *wire.Reader) Request {
	req := Request{Op: Op(r.Byte()), By: r.Uint(), No: r.Uint(), IDs: interval.Read(r), Subject: r.Uint(), Ref: r.Uint()}
	req.Unread = interval.Read(r)
	if req.Op < Join || req.Op > Restore || !Claimable.Covers(req.IDs) || !Claimable.Covers(req.Unread) {
		r.Fail()
	}
	if req.Op == Join {
		req.Joiner = readMember(r)
	}
	return req
}

func (m Member) write(w *wire.Writer) {
	w.Peer(m.Node)
	w.Uint(m.Port)
	w.Uint(m.Self)
	w.Text(m.Name)
	w.Bool(m.MailHolder)
	w.Bool(m.Leaving)
	w.Uint(m.requests)
	m.released.Write(w)
}

func readMember(r *wire.Reader) Member {
	return Member{
		Endpoint: Endpoint{r.Peer(), r.Uint()}, Self: r.Uint(), Name: r.Text(),
		MailHolder: r.Bool(), Leaving: r.Bool(), requests: r.Uint(), released: interval.Read(r),
	}
}

// Snapshot encodes the table for the process that its last entry admitted.
func (t *Table) Snapshot() []byte {
	var w wire.Writer
	w.Uint(t.index)
	w.Count(len(t.members))
	for _, m := range t.members {
		m.write(&w)
	}
	writeClaims(&w, &t.claims)
	writeClaims(&w, &t.stored)
	t.used.Write(&w)
	return w
}

func writeClaims(w *wire.Writer, claims *interval.Map[Claim]) {
	w.Count(claims.Len())
	for sp, c := range claims.All() {
		w.Uint(sp.Lo)
		w.Uint(sp.Hi - sp.Lo)
		w.Uint(c.Holder)
		w.Uint(c.Epoch)
		w.Uint(c.request)
	}
}

func readTable(snapshot []byte) (Table, error) {
	r := wire.NewReader(snapshot)
	t := Table{index: r.Uint()}
	youngest := uint64(Base)
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		m := readMember(r)
		if m.Self <= youngest {
			r.Fail()
		}
		t.members, youngest = append(t.members, m), m.Self
	}
	if len(t.members) == 0 || t.index >= Foreign-Base-1 || youngest != Base+t.index {
		r.Fail()
	}
	t.readClaims(r, &t.claims)
	t.readClaims(r, &t.stored)
	t.used = interval.Read(r)
	return t, r.Done()
}

func (t *Table) readClaims(r *wire.Reader, claims *interval.Map[Claim]) {
	var end uint64
	for n := r.Count(); n > 0; n-- {
		lo := r.Uint()
		hi := lo + r.Uint()
		c := Claim{Holder: r.Uint(), Epoch: r.Uint(), request: r.Uint()}
		foreignAddress := hi > Base && (lo != c.Holder || hi != lo+1)
		if lo < end || hi <= lo || foreignAddress || t.Member(c.Holder) == nil {
			r.Fail()
			break
		}
		claims.Put(interval.Range(lo, hi), c)
		end = hi
	}
}
