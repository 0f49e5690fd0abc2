package delivery

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
)

// maxRun bounds the messages of one receipt, and so the work that it asks for.
const maxRun = 1024

// receiptBatch is the most messages whose receipts wait for more. The sender's records
// of that many fit into its processor's cache.
const receiptBatch = 1024

// receiving is a process's state as the receiver from one peer.
type receiving struct {
	receipts []receipt
	owed     int64 // the credit that they will free, with small messages rounded up
	// receipted is set once any receipt has been sent.
	receipted bool
	deposits  []message
	states    []state // copies, for the offer that follows them
}

// receipt says that a run of messages, numbered from no on, have left their
// sender's care: for a span of their IDs, or for all if that is empty.
type receipt struct {
	no, run uint64
	ids     interval.Span
}

// acknowledge notes a receipt. Receipts go in batches, but well before they
// add up to enough credit to block the sender.
func (p *Process) acknowledge(c *peer, m *message, ids interval.Span) {
	if c.note(m.no, ids) {
		c.owed += max(m.cost(), p.limits.Credit/8/receiptBatch)
	}
	if c.owed >= p.limits.Credit/8 {
		p.sendReceipts(c)
	} else if !p.owing {
		p.owing, p.news.Receipts = true, true
	}
}

// note adds to the receipts that are due. It reports false if the last
// of them is for the same message, and has only gained some IDs.
func (r *receiving) note(no uint64, ids interval.Span) bool {
	if len(r.receipts) > 0 {
		switch last := &r.receipts[len(r.receipts)-1]; {
		case last.no == no && last.run == 1 && last.ids.Hi == ids.Lo && ids.Lo > 0:
			last.ids.Hi = ids.Hi
			return false
		case last.no+last.run == no && last.run < maxRun && last.ids == ids:
			last.run++
			return true
		}
	}
	r.receipts = append(r.receipts, receipt{no, 1, ids})
	return true
}

// SendReceipts sends the receipts that are waiting for a batch to fill.
func (p *Process) SendReceipts() {
	p.owing = false
	if p.exit.phase != ended {
		p.eachPeer(p.sendReceipts)
		p.settle()
	}
}

func (p *Process) sendReceipts(c *peer) {
	if len(c.receipts) == 0 {
		return
	}
	w := p.frame(kindReceipts)
	writeReceipts(&w, c.receipts)
	p.post(c, w, nil)
	c.receipts, c.owed, c.receipted = c.receipts[:0], 0, true
}

func (p *Process) takeReceipts(c *peer, receipts []receipt) {
	// In this order, messages that were only read a little out of turn need not leave the log.
	slices.SortStableFunc(receipts, func(a, b receipt) int { return cmp.Compare(a.no, b.no) })
	for _, rc := range receipts {
		for no, end := rc.no, rc.no+rc.run; no < end; {
			no += p.takeReceipt(c, no, end, rc.ids)
		}
	}
}

// takeReceipt takes the receipt for at least the first of the messages from no to end, and returns for how many.
func (p *Process) takeReceipt(c *peer, no, end uint64, ids interval.Span) uint64 {
	if out := c.unread[no]; out != nil {
		if read := (interval.Set{ids}); ids == (interval.Span{}) || read.Covers(out.ids) {
			p.free(out)
		} else {
			out.ids = out.ids.Subtract(read)
		}
		return 1
	}
	p.unpack(c, no)
	runs := c.log.runs.Items()
	if len(runs) == 0 || runs[0].no != no {
		return 1 // it has been recalled
	}
	n := min(end-no, runs[0].count)
	cost := int64(n) * runs[0].cost
	p.outbox.refund(runs[0].account, cost)
	p.outbox.bytes, p.news.Room = p.outbox.bytes-cost, true
	c.log.drop(n)
	return n
}

func writeReceipts(w *wire.Writer, receipts []receipt) {
	w.Count(len(receipts))
	for _, rc := range receipts {
		w.Uint(rc.no)
		w.Uint(rc.run)
		w.Uint(rc.ids.Lo)
		w.Uint(rc.ids.Hi - rc.ids.Lo)
	}
}

func readReceipts(r *wire.Reader, receipts []receipt) []receipt {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		no, run, lo := r.Uint(), r.Uint(), r.Uint()
		hi := lo + r.Uint()
		if hi < lo || hi == lo && lo > 0 || run > maxRun {
			r.Fail()
		}
		receipts = append(receipts, receipt{no, run, interval.Span{Lo: lo, Hi: hi}})
	}
	return receipts
}
