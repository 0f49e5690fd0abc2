package delivery

import "github.com/phx-grid/phx/internal/space/interval"

// inbox holds the copies of unread messages, in order of arrival. Its size is
// bounded by the senders' credit.
type inbox struct {
	letters list[letter]
	byTag   map[int]*tray
	recent  *tray // the only one that may be empty
	filed   uint64
	// owing is set while some sender has receipts coming.
	owing bool
}

// tray is the letters with one tag.
type tray struct {
	tag int
	list[letter]
}

// letter is a message with the IDs that have yet to read it. It shares that set
// with nobody.
type letter struct {
	message
	arrival, tagged link[letter]
	serial          uint64           // by arrival
	span            [1]interval.Span // room for ids
	shared          bool             // whether it came for several IDs
	short           bool             // whether data came in the frame's head, and so is the letter's own memory
	// sender has the message in its care. It is nil for the state of a
	// transfer, which has state set instead.
	sender *correspondent
	state  *state
}

// receiving is a process's state as the receiver from one correspondent.
type receiving struct {
	receipts []receipt
	owed     int64 // the credit that they will free, with small messages rounded up
	// receipted is set once any receipt has been sent.
	receipted bool
	deposits  []message
	states    []state // copies, for the offer that follows them
}

// Match selects messages. A nil field selects all, and any other empty one none.
type Match struct {
	Tags     []int
	From, To interval.Set
}

// Delivery is a message for the app.
type Delivery struct {
	From, To    uint64
	Tag         int
	Label, Data []byte
	// Moved is the IDs that a state has come with, and Whole all those of its transfer.
	Moved, Whole interval.Set
	// Sole is set if Data is memory that nobody else has, or has been given.
	Sole bool
	// Copied is set if Data lies in the buffer that [Process.RecvTo] was given.
	Copied bool
}

func (p *Process) receiveMessage(c *correspondent, l *letter, stamp uint64, deposit bool) {
	p.postponeBequest(c)
	m := &l.message
	if deposit {
		c.deposits = append(c.deposits, *m)
		return
	}
	// The sender will see for itself that we lost the other IDs.
	if m.ids = p.log.HeldSince(m.ids, p.self, stamp); !m.ids.Empty() {
		l.sender, l.shared = c, m.ids.Len() > 1
		p.file(l)
	}
}

func (p *Process) file(l *letter) {
	in := &p.inbox
	in.filed++
	l.serial = in.filed
	in.letters.push(&l.arrival, l)
	in.tray(l.tag).push(&l.tagged, l)
	p.news.Mail = true
}

// tray returns the tray for a tag, which may be an empty one.
func (in *inbox) tray(tag int) *tray {
	left := in.recent
	if left != nil && left.tag == tag {
		return left
	}
	if left != nil && left.first == nil {
		delete(in.byTag, left.tag)
		trays.put(left)
	}
	if in.recent = in.byTag[tag]; in.recent == nil {
		in.recent = trays.get()
		in.recent.tag, in.byTag[tag] = tag, in.recent
	}
	return in.recent
}

// tagged returns the letters with a tag, and makes no tray for one that has none.
func (in *inbox) tagged(tag int) list[letter] {
	t := in.recent
	if t == nil || t.tag != tag {
		if t = in.byTag[tag]; t == nil {
			return list[letter]{}
		}
	}
	return t.list
}

// strike takes ids off a letter, and the letter out once it has none left.
func (in *inbox) strike(l *letter, ids interval.Set) {
	if !ids.Covers(l.ids) {
		l.ids = l.ids.Subtract(ids)
		return
	}
	in.letters.remove(&l.arrival)
	in.tray(l.tag).remove(&l.tagged)
}

// Recv takes the oldest message that matches, if there is one. It looks only at
// those with the tags that it is given.
func (p *Process) Recv(match Match) (d Delivery, ok bool) {
	ok = p.RecvTo(&d, &match, nil)
	return d, ok
}

// RecvTo is Recv without the copies of its argument and its result, which are a good
// part of a small message's cost. It may put short data at the start of buf.
func (p *Process) RecvTo(d *Delivery, match *Match, buf []byte) bool {
	if p.Err() != nil {
		return false
	}
	var oldest *letter
	var to uint64
	if match.Tags == nil {
		oldest, to = p.firstMatch(p.inbox.letters, match)
	}
	for _, tag := range match.Tags {
		if l, id := p.firstMatch(p.inbox.tagged(tag), match); l != nil && (oldest == nil || l.serial < oldest.serial) {
			oldest, to = l, id
		}
	}
	if oldest != nil {
		p.read(d, oldest, to, buf)
	}
	return oldest != nil
}

// firstMatch returns the first letter that can be read, and the ID that reads it.
func (p *Process) firstMatch(among list[letter], match *Match) (*letter, uint64) {
	for l := range among.all {
		if match.From != nil && !match.From.Contains(l.from) || l.state != nil && p.readable(l.state).Empty() {
			continue
		}
		ids := l.ids.Subtract(p.claims.parting).Subtract(p.handoff.unopened)
		if match.To != nil && !match.To.Covers(ids) {
			ids = ids.Intersect(match.To)
		}
		if !ids.Empty() {
			return l, ids[0].Lo
		}
	}
	return nil, 0
}

func (p *Process) read(d *Delivery, l *letter, id uint64, buf []byte) {
	d.From, d.To, d.Tag, d.Label, d.Data = l.from, id, l.tag, l.label, l.data
	d.Moved, d.Whole, d.Sole, d.Copied = nil, nil, false, false
	if l.state != nil {
		p.readState(d, l.state)
		p.settle()
		return
	}
	one := only(id)
	if first := &l.ids[0]; first.Lo == id && first.Hi > one.Hi {
		first.Lo++ // a copy for each ID of a scattered multicast would take quadratic time
	} else {
		p.inbox.strike(l, interval.Set{one})
	}
	p.acknowledge(l.sender, &l.message, one)
	// A letter from ourselves, or one that we have adopted, is in the outbox too.
	if d.Sole = !l.shared && l.sender.self != p.self; d.Sole {
		p.recycleLetter(l, d, buf)
	}
	p.settle()
}

// dropMail drops the copies for IDs that this process has lost.
func (p *Process) dropMail(ids interval.Set) {
	for l := range p.inbox.letters.all {
		p.inbox.strike(l, ids)
	}
}
