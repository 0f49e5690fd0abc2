package delivery

import (
	"bytes"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// sending is a process's state as the sender to one correspondent.
type sending struct {
	conn Conn
	sent uint64 // the number of the latest message
	// The messages that it has not read are in two places. A short one for one ID is written
	// once, into the log, and the flow sends it from there. The others are parcels, as is
	// any that is taken out of the log because something unusual happens to it.
	log     sendLog
	unread  map[uint64]*parcel
	account *account // the last that was charged

	fencing
	// window is how much of a backlog goes in one round trip, and used how
	// much of that has gone. Once it is full, all waits for a fence.
	window, used int64
	backlogged   bool
	// owesBequest is set while a leaver has sent messages since its bequest.
	owesBequest bool
}

// sendLog is records that lie end to end, in the order of their numbers.
type sendLog struct {
	encoder flow.Encoder
	records buffer.Chain
	runs    buffer.Queue[run]
}

// run describes records of one size, so that their receipt frees them without a look at each.
type run struct {
	no, count uint64
	size      int
	cost      int64
	account   *account
}

func (s *sending) hasUnread() bool { return s.log.runs.Len()+len(s.unread) > 0 }

// TrySend sends a message to one ID, if there is room; see [Process.HasRoom]. label is a few
// more bytes, which arrive as [Delivery.Label], so that the caller need not copy data to add them.
//
// It copies label, and data that is shorter than [flow.LongBody], and then mostly allocates
// nothing. Longer data it keeps, and holds its owner meanwhile.
func (p *Process) TrySend(from, to uint64, tag int, label []byte, data buffer.Slice) (sent bool, err error) {
	if err := p.checkSender(from); err != nil {
		return false, err
	}
	o, ids := &p.outbox, [1]interval.Span{only(to)}
	c := p.holder(to)
	if c == nil || c.self == p.self || c.backlogged || o.fenced.Contains(to) || len(label)+len(data.Bytes) >= flow.LongBody {
		return p.trySendParcel(from, to, tag, label, data)
	}
	a, key := c.account, keyFor(c, to, tag)
	if a == nil || a.key != key || a.bytes == 0 {
		a = o.accounts[key]
	}
	if o.bytes >= p.limits.Total || a != nil && a.bytes >= p.limits.Credit {
		return false, nil
	}
	if a == nil {
		a = o.openAccount(key)
	}

	c.sent++
	m := message{no: c.sent, from: from, tag: tag, ids: ids[:], label: label, data: data.Bytes}
	p.scratch = m.appendTo(p.frame(kindMessage), p.self, c.self)
	rec, log := &p.record, &c.log
	log.encoder.Encode(rec, log.records.Len(), c.conn.Address, p.scratch, m.data, buffer.Slice{})
	rec.Order = flow.Order{Sender: c.conn.Sender, First: to, Last: to}
	c.conn.Send(rec)

	log.add(&rec.Front, m.no, m.cost(), a)
	a.bytes, o.bytes = a.bytes+m.cost(), o.bytes+m.cost()
	if c.owesBequest = true; c.account != a {
		c.account = a
	}
	return true, nil
}

func (l *sendLog) add(record *buffer.Slice, no uint64, cost int64, a *account) {
	l.records.Push(record)
	if runs := l.runs.Items(); len(runs) > 0 {
		if last := &runs[len(runs)-1]; last.no+last.count == no && last.size == len(record.Bytes) && last.cost == cost && last.account == a {
			last.count++
			return
		}
	}
	l.runs.Push(run{no, 1, len(record.Bytes), cost, a})
}

// drop removes the first n records, which are all of the first run.
func (l *sendLog) drop(n uint64) {
	first := &l.runs.Items()[0]
	l.records.Drop(int(n) * first.size)
	if first.no, first.count = first.no+n, first.count-n; first.count == 0 {
		l.runs.Pop()
	}
}

// unpack turns the records of c's log that are numbered below end into parcels.
func (p *Process) unpack(c *correspondent, end uint64) {
	for l := &c.log; l.runs.Len() > 0 && l.runs.Items()[0].no < end; l.drop(1) {
		head, _, _ := flow.Cut(l.records.Pieces()[0].Bytes)
		var f frame
		var m decoded
		_ = f.read(head[len(c.conn.Address):]) // TrySend wrote what these read
		_ = decode(&m, &f, c.self)
		c.unread[m.no] = &parcel{message: m.clone(), to: c, account: l.runs.Items()[0].account, flushes: p.outbox.flushCount}
	}
}

func (p *Process) trySendParcel(from, to uint64, tag int, label []byte, data buffer.Slice) (sent bool, err error) {
	if room, err := p.HasRoom(from, interval.Set{only(to)}, tag); !room {
		return false, err
	}
	if len(data.Bytes) < flow.LongBody {
		data = buffer.Slice{Bytes: buffer.Clone(data.Bytes)}
	}
	pc := p.keep(message{from: from, tag: tag, ids: interval.Set{only(to)}, label: bytes.Clone(label), data: data.Bytes})
	pc.owner = data.Owner
	pc.owner.Hold()
	p.route(pc, &router{})
	p.settle()
	return true, nil
}

// Send sends a message to each of ids, and keeps label and data. The caller has just seen HasRoom.
func (p *Process) Send(from uint64, ids interval.Set, tag int, label, data []byte) {
	if !ids.Empty() {
		p.route(p.keep(message{from: from, tag: tag, ids: ids, label: label, data: data}), &router{})
		p.settle()
	}
}
