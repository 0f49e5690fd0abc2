package cellexec

// The letters of a moving cell go with it, but their data does not. The giver lends
// that to the taker in messages of its own, once for a whole gift, so that cells
// which move in different batches go on sharing it. Loans are numbered from one
// process to another, since they and the batches may overtake each other.

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// loans is a shift's state as giver and as taker, by the other's address.
type loans struct {
	lentTo  map[uint64]uint64 // counts
	lenders map[uint64]*lender
}

// lendMail encodes a cell's letters: for each the number of its loan, its sender,
// tag and colour, and its own number.
func (s *shift) lendMail(r *resident) (w wire.Writer) {
	g, to, letters := s.giving, s.giving.gifts[0].To, r.mail()
	slices.SortFunc(letters, func(a, b letter) int { return cmp.Compare(a.arrival, b.arrival) })
	w.Count(len(letters))
	for _, l := range letters {
		if _, lent := g.lent[l.parcel]; !lent {
			g.lent[l.parcel] = s.lentTo[to]
			s.lentTo[to]++
			s.courier.addFor(to, tagLend, l.data)
		}
		w.Uint(g.lent[l.parcel])
		w.Uint(uint64(packID(l.from)))
		w.Int(int64(l.tag))
		w.Uint(uint64(l.colour))
		w.Uint(uint64(l.seq))
	}
	return w
}

// lender is what a taker has from one giver.
type lender struct {
	first uint64 // the number of loans[0]
	loans []loan
	// expected has the letters whose loans are yet to come, by the numbers of those.
	expected map[uint64][]letter
	due      []uint64 // the keys that have come
}

// loan is data, and its parcel once a letter has named it.
type loan struct {
	data   []byte
	parcel *parcel
}

func (s *shift) lender(self uint64) *lender {
	if s.lenders[self] == nil {
		s.lenders[self] = &lender{expected: map[uint64][]letter{}}
	}
	return s.lenders[self]
}

// expectsLoans reports whether we have letters that lack their data.
func (s *shift) expectsLoans() bool {
	for _, from := range s.lenders {
		if len(from.expected) > 0 {
			return true
		}
	}
	return false
}

func (from *lender) next() uint64 { return from.first + uint64(len(from.loans)) }

func (from *lender) lend(data []byte) {
	from.due, from.loans = append(from.due, from.next()), append(from.loans, loan{data: data})
}

func (from *lender) forget() { from.first, from.loans = from.next(), nil }

// expect reads what lendMail wrote.
func (from *lender) expect(to vnode.ID, mail *wire.Reader) error {
	for range mail.Count() {
		no := mail.Uint()
		p := &parcel{from: unpackID(uint32(mail.Uint())), tag: int(mail.Int()), colour: uint32(mail.Uint())}
		if no < from.first {
			return wire.ErrMalformed
		}
		from.expected[no] = append(from.expected[no], letter{parcel: p, target: target{to, uint32(mail.Uint())}})
		if no < from.next() {
			from.due = append(from.due, no)
		}
	}
	return mail.Done()
}

// redeem posts the letters whose data is there.
func (s *shift) redeem(from *lender) {
	for _, no := range from.due {
		loan := &from.loans[no-from.first]
		for _, l := range from.expected[no] {
			if loan.parcel == nil {
				loan.parcel, l.data = l.parcel, loan.data
			}
			s.route(envelope{loan.parcel, []target{l.target}})
		}
		delete(from.expected, no)
	}
	from.due = nil
}
