package cellexec

import (
	"fmt"

	"github.com/phx-grid/phx/internal/wire"
)

// obey takes an order from the driver.
func (s *shift) obey(o order) {
	switch o.Kind {
	case orderHalt:
		if s.order != nil && s.order.Kind == orderGive {
			s.halted = s.order.No
		}
	case orderPoll:
		s.poll = o.No
	case orderReport:
		s.Wave, s.urgent = o.No, true
	default:
		s.order, s.pursue = &o, nil
	}
}

// carryOut takes the order that is under way as far as it can.
func (s *shift) carryOut() (err error) {
	// The last word of a leaver that is in a hurry is its own.
	if s.worker.hurried && s.order == nil && len(s.residents) == 0 && s.proc.HoldsNothing() {
		s.order = &order{Kind: orderRetire}
	}
	o := s.order
	if o == nil {
		return nil
	}
	if s.pursue == nil {
		// The cells of the last round of moves may not all have been read.
		if o.Kind != orderRestore && s.proc.Held().Len() > uint64(len(s.residents)) {
			return nil
		}
		if s.pursue, err = s.begin(*o); err != nil {
			return err
		}
	}
	done, err := s.pursue()
	if done {
		s.Done, s.urgent = o.No, true
		s.order, s.pursue = nil, nil
	}
	return err
}

func carriedOut() (bool, error) { return true, nil }

// begin starts on an order, and returns what pursues it.
func (s *shift) begin(o order) (pursue func() (bool, error), err error) {
	for _, id := range o.Cells {
		if !s.worker.layout.cells.Contains(id) {
			return nil, wire.ErrMalformed
		}
	}
	switch o.Kind {
	case orderReserve: // the report tells whether there was enough
		if s.worker.memory.Set(max(o.Bytes, s.cellBytes+s.mailBytes)) {
			s.reserved = o.Bytes
		}
		return carriedOut, nil
	case orderCreate:
		return s.assumeOnceLoaded(o.Cells), s.create(o.Cells)
	case orderRestore:
		s.deal(o.Gifts)
		return s.assumeOnceLoaded(o.Cells), nil
	case orderPost:
		return carriedOut, s.postMail(o.Shares)
	case orderGive:
		s.giving = &giving{gifts: o.Gifts, lent: map[*parcel]uint64{}}
		return s.give, nil
	case orderCut:
		s.beginCut(o)
		return s.saveCells, nil
	case orderSeal:
		return s.seal()
	case orderCopy:
		s.sendShares(o)
		return carriedOut, nil
	case orderSettle:
		s.settle(o)
		return carriedOut, nil
	case orderRetire:
		return s.retire, nil
	default:
		return nil, fmt.Errorf("unknown order %q", o.Kind)
	}
}

// retire takes a worker that has no cells out of the space. It is never done:
// the shift ends with it.
func (s *shift) retire() (bool, error) {
	if s.worker.hurried && !s.vital {
		s.courier.drop(shareTags)
	}
	if s.toCells.empty() && s.toDriver.empty() && s.courier.empty() && !s.expectsLoans() {
		s.proc.Close()
		s.urgent = true
	}
	return false, nil
}
