package ownership

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
)

// kind is a frame's first byte. The sender's address follows, and in a frame to
// a leader or a successor, the address that the sender knows it by.
type kind byte

const (
	kindRequest  kind = iota + 1 // to the leader: a request
	kindEntries                  // from the leader: entries of the log
	kindPosition                 // to the leader: the index applied
	kindSuspect                  // to the leader: a member to fail
	kindCollect                  // from a successor: all older members are deposed, so report
	kindReport                   // to a successor: the index applied, and the tail
	kindEvict                    // from a successor: the space has gone on without you
	kindReject                   // from anybody: I no longer take your frames
)

type frame struct {
	kind    kind
	from    uint64
	leader  uint64
	number  uint64
	request Request
	entries []entry
}

func (r *Replica) frame(k kind) wire.Writer {
	w := make(wire.Writer, 0, 64)
	w.Byte(byte(k))
	w.Uint(r.self - Base)
	return w
}

func (r *Replica) frameFor(leader uint64, k kind) wire.Writer {
	w := r.frame(k)
	w.Uint(leader - Base)
	return w
}

func (r *Replica) entriesFrame(entries []entry) wire.Writer {
	w := r.frame(kindEntries)
	writeEntries(&w, entries)
	return w
}

func (r *Replica) reportFrame(successor uint64) wire.Writer {
	w := r.frameFor(successor, kindReport)
	w.Uint(r.index)
	writeEntries(&w, r.tail)
	return w
}

func readFrame(r *wire.Reader) frame {
	f := frame{kind: kind(r.Byte()), from: Base + r.Uint()}
	switch f.kind {
	case kindRequest:
		f.leader, f.request = Base+r.Uint(), readRequest(r)
	case kindEntries:
		f.entries = readEntries(r)
	case kindPosition, kindSuspect:
		f.leader, f.number = Base+r.Uint(), r.Uint()
	case kindReport:
		f.leader, f.number, f.entries = Base+r.Uint(), r.Uint(), readEntries(r)
	case kindCollect, kindEvict, kindReject:
	default:
		r.Fail()
	}
	return f
}

func writeEntries(w *wire.Writer, entries []entry) {
	w.Count(len(entries))
	for _, e := range entries {
		w.Uint(e.index)
		w.Uint(e.term)
		w.Uint(e.stable)
		e.write(w)
	}
}

func readEntries(r *wire.Reader) (entries []entry) {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		entries = append(entries, entry{index: r.Uint(), term: r.Uint(), stable: r.Uint(), Request: readRequest(r)})
	}
	return entries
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
