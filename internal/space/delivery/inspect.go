package delivery

import (
	"fmt"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// OutboxBytes returns what the process keeps of its messages until they are read.
func (p *Process) OutboxBytes() int64 { return p.outbox.bytes }

// InboxBytes returns what its unread copies take. It looks at each, which spares
// the messages' own way a count.
func (p *Process) InboxBytes() (bytes int64) {
	for l := range p.inbox.all {
		bytes += l.cost()
	}
	return bytes + p.transfers.storedBytes
}

// Unread yields the label and the data of each unread copy.
func (p *Process) Unread(yield func(label, data []byte) bool) {
	for l := range p.inbox.all {
		if !yield(l.label, l.data) {
			return
		}
	}
}

// Detail sums up the messages that wait here: for the app to read them, or for
// somebody to hold their IDs.
func (p *Process) Detail() inspect.Detail {
	var unread, unheld inspect.Tally
	for l := range p.inbox.all {
		unread.Add(l.mail())
	}
	for _, out := range p.outbox.waiting.all() {
		if out.account != nil && out.account.key.holder == 0 {
			unheld.Add(out.mail())
		}
	}
	for _, st := range p.allStates() {
		if st.stored {
			unheld.Add(inspect.Mail{Tag: st.tag, Count: 1, Bytes: int64(len(st.data)), From: st.from, To: st.ids[0].Lo})
		}
	}
	return inspect.Detail{Unread: unread.Mail(), Unheld: unheld.Mail()}
}

func (m *message) mail() inspect.Mail {
	const most = 1 << 40 // a multicast may be for 2^62 IDs, and sums must not overflow
	return inspect.Mail{Tag: m.tag, Count: int64(min(m.ids.Len(), most)), Bytes: int64(len(m.data)), From: m.from, To: m.ids[0].Lo}
}

// Waiting says what keeps the process from leaving, in words that follow
// "waiting for". It is empty if nothing does, or if no leave has begun.
func (p *Process) Waiting() string {
	switch p.exit.phase {
	case announced:
		return p.burden()
	case closing, abandoning, signedOff:
		return p.leader()
	case handingOff:
		unread := count(p.messages()+uint64(len(p.allStates())), "unread message")
		if p.exit.stranded {
			return "a node that stays to keep " + unread
		}
		return "other processes to take over " + unread
	case sealed:
		return "other processes to confirm what this one has read"
	default:
		return ""
	}
}

func (p *Process) burden() string {
	switch held := p.Held(); {
	case !p.log.Member(p.self).Leaving:
		return p.leader()
	case !held.Empty():
		return "the app to hand over " + count(held.Len(), "ID")
	case !p.HoldsNothing():
		return "transfers and releases to end"
	}
	return ""
}

func (p *Process) leader() string {
	return "the space's oldest process, on " + p.log.Members()[0].Name + ", to record the leave"
}

func (p *Process) messages() (n uint64) {
	for _, out := range p.allOutgoing() {
		n += out.ids.Len()
	}
	return n
}

func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
