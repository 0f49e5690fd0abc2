package delivery

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
)

// outbox accounts for every message in this process's care. Those that have been sent are
// kept by peer until they are read (see [sending]), and the others wait here.
//
// For each ID, the messages that have been sent come before those that wait, and
// all went to one process.
type outbox struct {
	waiting waitlist
	// stale is set when waiting.due may not be empty.
	stale  bool
	bytes  int64
	fenced interval.Map[bool] // the IDs that are being recalled from some peer
	held   holding            // of the last destination that was looked up

	accounts map[accountKey]*account
	closed   []*account // to be used again

	// flushes are the calls of Flush that wait, oldest first. flushStale is set when
	// one of them may be able to end. flushCount counts all the calls so far.
	flushes    []*flush
	flushStale bool
	flushCount uint64
}

// outgoing is a message in this process's care. A multicast whose IDs go different
// ways is split into one outgoing for each way, and these share the data.
type outgoing struct {
	message
	owner   *buffer.Shared // holds the data's memory until the message is freed
	shares  *int           // counts the parts of a multicast; nil unless it was split
	account *account
	to      *peer  // nil unless it has been sent
	deposit bool   // whether it went to an heir, since nobody holds its IDs
	flushes uint64 // how many calls of Flush came before it
}

// keep takes a message into the process's care. The caller must route the message, or have it wait.
func (p *Process) keep(m message) *outgoing {
	p.outbox.bytes += m.cost()
	m.no = p.outbox.waiting.nextTurn()
	return &outgoing{message: m, flushes: p.outbox.flushCount}
}

// detach splits off the part of out that is for ids, or takes out itself if that is all of it.
// The result counts as not sent.
func (o *outbox) detach(out *outgoing, ids interval.Set) *outgoing {
	if ids.Covers(out.ids) {
		if out.to != nil {
			delete(out.to.unread, out.no)
			out.to, out.deposit = nil, false
		}
		return out
	}
	if out.shares == nil {
		out.shares = new(1)
	}
	*out.shares++
	part := &outgoing{message: out.message, shares: out.shares, flushes: out.flushes}
	part.ids, out.ids = ids, out.ids.Subtract(ids)
	if out.account != nil {
		o.charge(part, out.account.key)
	}
	return part
}

// free forgets a message, which must not be in the waitlist, and returns its credit.
func (p *Process) free(out *outgoing) {
	o := &p.outbox
	if out.to != nil {
		if delete(out.to.unread, out.no); len(out.to.unread) == 0 {
			out.to.index = nil
		}
	}
	o.refund(out.account, out.cost())
	if out.shares != nil {
		*out.shares--
	}
	if out.shares == nil || *out.shares == 0 {
		o.bytes -= out.cost()
	}
	out.owner.Release()
	out.label, out.data = nil, nil // a peer's index may still have the message
	p.news.Room = true
	o.reviewFlushes()
}

// unreadAt returns all that c has not read, oldest first.
func (p *Process) unreadAt(c *peer) []*outgoing {
	p.unpack(c, math.MaxUint64)
	return slices.SortedFunc(maps.Values(c.unread), byNumber)
}

// unreadAfter yields the messages of s.unread that are numbered above no, in any order.
func (s *sending) unreadAfter(no uint64) iter.Seq[*outgoing] {
	return func(yield func(*outgoing) bool) {
		if s.sent-no > uint64(len(s.unread)) {
			for _, out := range s.unread {
				if out.no > no && !yield(out) {
					return
				}
			}
			return
		}
		for next := no + 1; next <= s.sent; next++ {
			if out := s.unread[next]; out != nil && !yield(out) {
				return
			}
		}
	}
}

// allOutgoing returns every message in the process's care. Those for one ID are in order.
func (p *Process) allOutgoing() (all []*outgoing) {
	p.eachPeer(func(c *peer) { all = append(all, p.unreadAt(c)...) })
	return append(all, p.outbox.waiting.all()...)
}

func (o *outbox) isFenced(id uint64) bool {
	fenced, _ := o.fenced.At(id)
	return fenced
}

// losses sums up messages that were given up.
type losses struct {
	ids      interval.Set
	messages uint64
}

func (l *losses) add(ids interval.Set) {
	if !l.ids.Covers(ids) {
		l.ids = l.ids.Union(ids)
	}
	l.messages += ids.Len()
}

func (p *Process) giveUp(out *outgoing, l *losses) {
	l.add(out.ids)
	p.failFlushes(out)
	p.free(out)
}

func (p *Process) report(l losses) {
	if l.messages > 0 {
		p.emit(Event{Kind: Undelivered, IDs: l.ids, Messages: l.messages})
	}
}
