package delivery

import (
	"sync"

	"github.com/phx-grid/phx/internal/space/ownership"
)

// Most messages take the plain way, to one ID of another process, and most of those
// have the sender, ID and tag of the one before.

// track is the way that the last message of [Process.SendOne] took at once. It holds
// until the process is unsettled, as by anything that could change the way, or parts
// with IDs.
type track struct {
	from, to uint64
	tag      int
	holder   *correspondent // nil if there is no track
	head     []byte         // of the last frame, up to the message's number
}

// SendOne is Send to one ID, and allocates nothing. It copies data of up to
// [ShortBytes]. Longer data it keeps, and may give back: see [Process.OnSpent].
func (p *Process) SendOne(from, to uint64, tag int, data []byte) {
	pc := p.keepPlain(from, to, tag, data)
	p.route(pc, &router{})
	if t := &p.outbox.track; pc.plain && pc.to != nil && !pc.deposit {
		t.from, t.to, t.tag, t.holder, t.head = from, to, tag, pc.to, t.head[:0]
	}
	p.settle()
}

// SendOnTrack is HasRoom and SendOne for a message that takes the same way as the last,
// and finds room. For any other it does nothing, and reports false. It makes no news.
func (p *Process) SendOnTrack(from, to uint64, tag int, data []byte) bool {
	o := &p.outbox
	t, c := &o.track, o.track.holder
	if c == nil || t.to != to || t.tag != tag || t.from != from {
		return false
	}
	key := keyFor(c, to, tag)
	if o.exhausted(key, p.limits.Credit) || o.bytes >= p.limits.Total {
		return false
	}
	pc := p.keepPlain(from, to, tag, data)
	o.charge(pc, key)
	p.entrust(pc, c)
	if len(t.head) == 0 {
		t.head = append(t.head, pc.appendAddress(p.frame(kindMessage), p.self, c.self)...)
	}
	p.postParcel(pc, append(p.scratch[:0], t.head...))
	return true
}

func (p *Process) keepPlain(from, to uint64, tag int, data []byte) *parcel {
	pc := p.spareParcels.get()
	if len(data) <= ShortBytes {
		data = append(pc.data[:0], data...)
	}
	pc.span[0] = only(to)
	pc.from, pc.tag, pc.ids, pc.data, pc.plain = from, tag, pc.span[:], data, true
	p.outbox.add(pc)
	return pc
}

// OnSpent sets what gets back the data that [Process.SendOne] has kept, once it has been
// read at the one endpoint that it was ever sent to. Data that has taken any other way
// may still have readers, and does not come back.
func (p *Process) OnSpent(f func(at ownership.Endpoint, data []byte)) { p.spent = f }

// recycleParcel takes a plain parcel that has been freed. Its short data stays with it.
func (p *Process) recycleParcel(pc *parcel) {
	if len(pc.data) > ShortBytes {
		p.spent(pc.to.at, pc.data)
		pc.data = nil
	}
	pc.to = nil
	p.spareParcels.put(pc)
}

// recycleLetter takes a letter that has been read. It keeps the memory of short data,
// if that fits into buf.
func (p *Process) recycleLetter(l *letter, d *Delivery, buf []byte) {
	var room []byte
	if l.short && len(l.data) <= len(buf) {
		d.Data, d.Sole, d.Copied, room = buf[:copy(buf, l.data)], false, true, l.data[:0]
	}
	l.label, l.data, l.sender = nil, room, nil
	p.spareLetters.put(l)
}

// The records of a message that takes the plain way, from one process to one ID
// of another, are used again. All others are left to the collector.
var (
	pages    pool[page]
	accounts pool[account]
	trays    pool[tray]
)

// pool is records that wait to be used again, until the collector takes them.
type pool[T any] struct{ pool sync.Pool }

// get returns a new T, or one as it was put.
func (p *pool[T]) get() *T {
	if v, ok := p.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (p *pool[T]) put(v *T) { p.pool.Put(v) }

// maxAtHand is the records of two batches of receipts.
const maxAtHand = 2 * receiptBatch

// spares is a faster pool of one process, for the records that every message needs.
type spares[T any] struct {
	atHand  []*T
	surplus pool[T]
}

func (s *spares[T]) get() *T {
	last := len(s.atHand) - 1
	if last < 0 {
		return s.surplus.get()
	}
	v := s.atHand[last]
	s.atHand[last], s.atHand = nil, s.atHand[:last]
	return v
}

func (s *spares[T]) put(v *T) {
	if len(s.atHand) < maxAtHand {
		s.atHand = append(s.atHand, v)
	} else {
		s.surplus.put(v)
	}
}
