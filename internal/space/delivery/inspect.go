package delivery

import "github.com/phx-grid/phx/internal/admin/inspect"

// OutboxBytes returns what the process keeps of its messages until they are read.
func (p *Process) OutboxBytes() int64 { return p.outbox.bytes }

// InboxBytes returns what its unread copies take. It looks at each, which spares
// the messages' own way a count.
func (p *Process) InboxBytes() (bytes int64) {
	for l := range p.inbox.letters.all {
		bytes += l.cost()
	}
	return bytes
}

// Unread yields the label and the data of each unread copy.
func (p *Process) Unread(yield func(label, data []byte) bool) {
	for l := range p.inbox.letters.all {
		if !yield(l.label, l.data) {
			return
		}
	}
}

// Detail sums up the messages that wait here: for the app to read them, or for
// somebody to hold their IDs.
func (p *Process) Detail() inspect.Detail {
	var unread, unheld inspect.Tally
	for l := range p.inbox.letters.all {
		unread.Add(l.mail())
	}
	for pc := range p.outbox.parcels.all {
		if pc.account != nil && pc.account.key.holder == 0 {
			unheld.Add(pc.mail())
		}
	}
	return inspect.Detail{Unread: unread.Mail(), Unheld: unheld.Mail()}
}

func (m *message) mail() inspect.Mail {
	const most = 1 << 40 // a multicast may be for 2^62 IDs, and sums must not overflow
	return inspect.Mail{Tag: m.tag, Count: int64(min(m.ids.Len(), most)), Bytes: int64(len(m.data)), From: m.from, To: m.ids[0].Lo}
}
