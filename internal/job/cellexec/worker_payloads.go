package cellexec

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// A moving cell takes its queued messages along, but their data travels apart. The
// sender sends each payload once for a whole transfer, so that cells which move in
// different batches go on sharing it. The batches refer to payloads by number, since
// the two may overtake each other.

// encodeMailbox sends the payloads of a cell's messages, and returns for each message
// the number of its payload, its sender, tag and colour, and its own number.
func (s *session) encodeMailbox(c *localCell) (w wire.Writer) {
	mg, to, messages := s.migration, s.migration.transfers[0].To, c.mailbox()
	slices.SortFunc(messages, byArrival)
	w.Count(len(messages))
	for _, m := range messages {
		if _, sent := mg.payloads[m.refs]; !sent {
			mg.payloads[m.refs] = s.payloadsSent[to]
			s.payloadsSent[to]++
			m.owner.Hold()
			s.bulk.AddFor(to, tagPayload, m.data)
		}
		w.Uint(mg.payloads[m.refs])
		w.Uint(uint64(packID(m.from)))
		w.Int(int64(m.tag))
		w.Uint(uint64(m.colour))
		w.Uint(uint64(m.seq))
	}
	return w
}

// payloadTable is the payloads that a receiver has from one sender.
type payloadTable struct {
	first    uint64    // the number of payloads[0]
	payloads []payload // each has only its data until a message gives the other fields
	// waiting has the messages whose payloads are yet to come, by the numbers of those.
	waiting map[uint64][]message
}

func (s *session) payloadTable(from uint64) *payloadTable {
	if s.payloadsFrom[from] == nil {
		s.payloadsFrom[from] = &payloadTable{waiting: map[uint64][]message{}}
	}
	return s.payloadsFrom[from]
}

func (t *payloadTable) next() uint64 { return t.first + uint64(len(t.payloads)) }

func (t *payloadTable) forget() { t.first, t.payloads = t.next(), nil }

// expectsPayloads reports whether any message still lacks its data.
func (s *session) expectsPayloads() bool {
	for _, t := range s.payloadsFrom {
		if len(t.waiting) > 0 {
			return true
		}
	}
	return false
}

// readMailbox reads what encodeMailbox wrote, and delivers the messages whose data has come.
func (s *session) readMailbox(to vnode.ID, in *wire.Reader, t *payloadTable) error {
	for range in.Count() {
		no := in.Uint()
		p := payload{from: unpackID(uint32(in.Uint())), tag: int(in.Int()), colour: uint32(in.Uint())}
		switch m := (message{payload: p, target: target{to, uint32(in.Uint())}}); {
		case no < t.first || in.Err() != nil:
			return fmt.Errorf("%w: in the mailbox of cell %d", wire.ErrMalformed, to)
		case no < t.next():
			s.routeMoved(m, &t.payloads[no-t.first])
		default:
			t.waiting[no] = append(t.waiting[no], m)
		}
	}
	return in.Done()
}

// addPayload takes the next payload's data, and delivers the messages that have waited for it.
func (s *session) addPayload(t *payloadTable, data []byte) {
	no := t.next()
	t.payloads = append(t.payloads, payload{data: data})
	for _, m := range t.waiting[no] {
		s.routeMoved(m, &t.payloads[no-t.first])
	}
	delete(t.waiting, no)
}

func (s *session) routeMoved(m message, shared *payload) {
	m.data, m.refs = shared.data, shared.refs
	e := envelope{m.payload, []target{m.target}}
	s.route(&e, nil)
	shared.refs = e.refs
}
