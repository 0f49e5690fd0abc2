package delivery

import (
	"bytes"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// sending is a process's state as the sender to one peer.
type sending struct {
	conn Conn
	sent uint64 // the number of the latest message
	// The messages that the peer has not read are in two places. A short message for one ID is
	// written once, into log, and the flow sends it from there. Any other is in unread, by its
	// number. A recall, a flush or a receipt out of turn moves messages from log to unread.
	log     sendLog
	unread  map[uint64]*outgoing
	account *account // the last that was charged

	fencing
	// window is how much of a backlog goes in one round trip, and used how
	// much of that has gone. Once it is full, all waits for a fence.
	window, used int64
	backlogged   bool
	backlog      interval.Map[bool] // the IDs of the messages that wait for that fence
	// owesHandOff is set while a leaver has sent messages since its hand-off.
	owesHandOff bool
}

// sendLog has encoded messages end to end, in the order of their numbers.
type sendLog struct {
	encoder flow.Encoder
	runs    buffer.Queue[run]
	bytes   int
}

// run is consecutive records of the same size, buffer and account. A receipt frees them without a look at each.
type run struct {
	first     buffer.Slice // the others follow it
	no, count uint64
	cost      int64
	account   *account
}

func (s *sending) hasUnread() bool { return s.log.runs.Len()+len(s.unread) > 0 }

// TrySend sends a message to one ID, if there is room; see [Process.HasRoom]. label is a few
// more bytes, which arrive as [Delivery.Label], so that the caller need not copy data to add them.
//
// It copies label. Data shorter than [flow.LongBody] is copied too, mostly with no allocation.
// Longer data is kept, and its owner held, until the message has been read.
func (p *Process) TrySend(from, to uint64, tag int, label []byte, data buffer.Slice) (sent bool, err error) {
	if from != p.self || p.exit.phase >= closing {
		if err := p.checkSender(from); err != nil {
			return false, err
		}
	}
	o, size := &p.outbox, len(label)+len(data.Bytes)
	if !o.held.has(to, p.log.Index()) {
		p.lookUp(&o.held, to)
	}
	c := o.held.holder
	if c == nil || c.self == p.self || c.backlogged || size >= flow.LongBody || !o.fenced.Empty() && o.isFenced(to) {
		return p.trySendOutgoing(from, to, tag, label, data)
	}
	a, key := c.account, keyFor(c, to, tag)
	if a == nil || a.key != key || a.bytes == 0 {
		a = o.accounts[key]
	}
	if o.bytes >= p.limits.Total || a != nil && a.bytes >= p.limits.Credit {
		return false, nil
	}

	c.sent++
	rec, log := &p.record, &c.log
	head := append(log.encoder.Begin(len(c.conn.Address)+maxFieldBytes+size, log.bytes), c.conn.Address...)
	head = p.appendMessage(append(head, byte(kindMessage)), c, from, tag, c.destination(to), label)
	if len(label) > 0 {
		head = append(head, label...)
	}
	log.encoder.End(rec, append(head, data.Bytes...))
	rec.Order = flow.Order{Sender: c.conn.Sender, First: to, Last: to}
	c.conn.Outlet.Send(rec)

	if a == nil {
		a = o.openAccount(key)
	}
	cost := int64(size) + overhead
	a.bytes, o.bytes, c.account, c.owesHandOff = a.bytes+cost, o.bytes+cost, a, true
	log.bytes += len(rec.Front.Bytes)
	if runs := log.runs.Items(); len(runs) == 0 || !runs[len(runs)-1].extend(&rec.Front, c.sent, cost, a) {
		rec.Front.Owner.Hold()
		log.runs.Push(run{rec.Front, c.sent, 1, cost, a})
	}
	return true, nil
}

func (r *run) extend(record *buffer.Slice, no uint64, cost int64, a *account) bool {
	alike := r.no+r.count == no && r.first.Owner == record.Owner && len(r.first.Bytes) == len(record.Bytes) && r.cost == cost && r.account == a
	if alike {
		r.count++
	}
	return alike
}

// drop removes the first n records, which are all of the first run.
func (l *sendLog) drop(n uint64) {
	r := &l.runs.Items()[0]
	size := len(r.first.Bytes)
	l.bytes -= int(n) * size
	if r.no, r.count = r.no+n, r.count-n; r.count == 0 {
		l.runs.Pop().first.Owner.Release()
	} else {
		r.first.Bytes = r.first.Bytes[int(n)*size : int(n+1)*size]
	}
}

// unpack moves the messages that are numbered below end from c's log to c.unread.
func (p *Process) unpack(c *peer, end uint64) {
	for l := &c.log; l.runs.Len() > 0 && l.runs.Items()[0].no < end; l.drop(1) {
		r := &l.runs.Items()[0]
		head, _ := (&flow.Record{Front: r.first}).Open()
		var f frame
		var m decoded
		f.read(head[len(c.conn.Address):])
		m.decode(&f, c.self)
		c.unread[m.no] = &outgoing{message: m.clone(), to: c, account: r.account, flushes: p.outbox.flushCount}
	}
}

func (p *Process) trySendOutgoing(from, to uint64, tag int, label []byte, data buffer.Slice) (sent bool, err error) {
	if room, err := p.HasRoom(from, interval.Set{only(to)}, tag); !room {
		return false, err
	}
	if len(data.Bytes) < flow.LongBody {
		data = buffer.Slice{Bytes: buffer.Clone(data.Bytes)}
	}
	out := p.keep(message{from: from, tag: tag, ids: interval.Set{only(to)}, label: bytes.Clone(label), data: data.Bytes})
	out.owner = data.Owner
	out.owner.Hold()
	p.route(out, &router{})
	p.settle()
	return true, nil
}

// Send sends a message to each of ids, and keeps label and data. [Process.HasRoom] must just have allowed it.
func (p *Process) Send(from uint64, ids interval.Set, tag int, label, data []byte) {
	if !ids.Empty() {
		p.route(p.keep(message{from: from, tag: tag, ids: ids, label: label, data: data}), &router{})
		p.settle()
	}
}
