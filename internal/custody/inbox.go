package custody

import (
	"slices"

	"github.com/phx-grid/phx/internal/interval"
)

// inbox holds the copies of unread messages, in order of arrival. Its size is
// bounded by the senders' credit.
type inbox struct {
	letters list[letter]
	byTag   map[int]*list[letter]
	// owing is set while some sender has receipts coming.
	owing bool
}

// letter is a message with the IDs that have yet to read it.
type letter struct {
	message
	arrival, tagged link[letter]
	// sender has the message in its care. It is nil for the state of a
	// transfer, which has moved set instead.
	sender *correspondent
	moved  interval.Set
}

// receiving is a process's state as the receiver from one correspondent.
type receiving struct {
	receipts []receipt
	owed     int64 // the credit that they will free
	// receipted is set once any receipt has been sent.
	receipted bool
	deposits  []message
}

// Match selects messages. An empty field selects all.
type Match struct {
	Tags     []int
	From, To interval.Set
}

// Delivery is a message for the app.
type Delivery struct {
	From, To uint64
	Tag      int
	Data     []byte
	Moved    interval.Set
}

func (p *Process) receiveMessage(c *correspondent, m message, stamp uint64, deposit bool) {
	p.postponeBequest(c)
	if deposit {
		c.deposits = append(c.deposits, m)
		return
	}
	// The sender will see for itself that we lost the other IDs.
	if m.ids = p.log.HeldSince(m.ids, p.self, stamp); !m.ids.Empty() {
		p.file(&letter{message: m, sender: c})
	}
}

func (p *Process) file(l *letter) {
	in := &p.inbox
	tagged := in.byTag[l.tag]
	if tagged == nil {
		tagged = &list[letter]{}
		in.byTag[l.tag] = tagged
	}
	in.letters.push(&l.arrival, l)
	tagged.push(&l.tagged, l)
	p.news.Mail = true
}

// strike takes ids off a letter, and the letter out once it has none left.
func (in *inbox) strike(l *letter, ids interval.Set) {
	if !ids.Covers(l.ids) {
		l.ids = l.ids.Subtract(ids)
		return
	}
	tagged := in.byTag[l.tag]
	in.letters.remove(&l.arrival)
	if tagged.remove(&l.tagged); tagged.first == nil {
		delete(in.byTag, l.tag)
	}
}

// Recv takes the oldest message that matches, if there is one.
func (p *Process) Recv(match Match) (Delivery, bool) {
	letters := &p.inbox.letters
	if len(match.Tags) == 1 {
		letters = p.inbox.byTag[match.Tags[0]]
	}
	if letters == nil || p.Err() != nil {
		return Delivery{}, false
	}
	for l := range letters.all {
		if len(match.Tags) > 1 && !slices.Contains(match.Tags, l.tag) || !match.From.Empty() && !match.From.Contains(l.from) {
			continue
		}
		ids := l.ids.Subtract(p.claims.parting).Subtract(p.handoff.unopened)
		if !match.To.Empty() {
			ids = ids.Intersect(match.To)
		}
		if !ids.Empty() {
			return p.read(l, ids[0].Lo), true
		}
	}
	return Delivery{}, false
}

func (p *Process) read(l *letter, id uint64) Delivery {
	one := interval.Span{Lo: id, Hi: id + 1}
	p.inbox.strike(l, interval.Set{one})
	if l.sender == nil {
		p.stateOpened(l)
	} else {
		p.acknowledge(l.sender, &l.message, one)
	}
	p.settle()
	return Delivery{From: l.from, To: id, Tag: l.tag, Data: l.data, Moved: l.moved}
}

// acknowledge notes a receipt. Receipts go in batches, but well before they
// add up to enough credit to block the sender.
func (p *Process) acknowledge(c *correspondent, m *message, ids interval.Span) {
	if n := len(c.receipts) - 1; n >= 0 && c.receipts[n].no == m.no && c.receipts[n].ids.Hi == ids.Lo {
		c.receipts[n].ids.Hi = ids.Hi
	} else {
		c.receipts = append(c.receipts, receipt{m.no, ids})
		c.owed += m.cost()
	}
	if c.owed >= p.limits.Credit/8 {
		p.sendReceipts(c)
	} else if !p.inbox.owing {
		p.inbox.owing, p.news.Receipts = true, true
	}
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

// dropMail drops the copies for IDs that this process has lost.
func (p *Process) dropMail(ids interval.Set) {
	for l := range p.inbox.letters.all {
		p.inbox.strike(l, ids)
	}
}
