package delivery

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
)

// maxRun bounds the messages of one receipt, and so the work that it asks for.
const maxRun = 1024

// receiptBatch is the most messages whose receipts wait for more. The sender's records
// of that many fit into its processor's cache.
const receiptBatch = 512

// receipt says that a run of messages, numbered from no on, have left their
// sender's care for some of their IDs.
type receipt struct {
	no, run uint64
	ids     interval.Span
}

// acknowledge notes a receipt. Receipts go in batches, but well before they
// add up to enough credit to block the sender.
func (p *Process) acknowledge(c *correspondent, m *message, ids interval.Span) {
	if c.note(m.no, ids) {
		c.owed += max(m.cost(), p.limits.Credit/8/receiptBatch)
	}
	if c.owed >= p.limits.Credit/8 {
		p.sendReceipts(c)
	} else if !p.inbox.owing {
		p.inbox.owing, p.news.Receipts = true, true
	}
}

// note adds to the receipts that are due. It reports false if it has only gone on
// with the IDs of the last message.
func (r *receiving) note(no uint64, ids interval.Span) bool {
	if len(r.receipts) > 0 {
		switch last := &r.receipts[len(r.receipts)-1]; {
		case last.no == no && last.run == 1 && last.ids.Hi == ids.Lo:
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
	p.inbox.owing = false
	if p.exit.phase != ended {
		p.eachCorrespondent(p.sendReceipts)
		p.settle()
	}
}

func (p *Process) sendReceipts(c *correspondent) {
	if len(c.receipts) == 0 {
		return
	}
	w := p.frame(kindReceipts)
	writeReceipts(&w, c.receipts)
	p.post(c, w, nil)
	c.receipts, c.owed, c.receipted = c.receipts[:0], 0, true
}

func (p *Process) takeReceipts(c *correspondent, receipts []receipt) {
	for _, rc := range receipts {
		read := interval.Set{rc.ids}
		for i := range rc.run {
			switch pc := c.unread.get(rc.no + i); {
			case pc == nil:
			case !read.Covers(pc.ids):
				pc.ids = pc.ids.Subtract(read)
			case pc.plain:
				p.free(pc)
				p.recycleParcel(pc)
			default:
				p.free(pc)
			}
		}
	}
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
		if hi <= lo || run > maxRun {
			r.Fail()
		}
		receipts = append(receipts, receipt{no, run, interval.Span{Lo: lo, Hi: hi}})
	}
	return receipts
}
