package cellexec

// This file has the ways in which a cell comes to a node.

import (
	"cmp"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// load makes r a resident. It takes letters at once, and runs once it has a cell.
func (s *shift) load(r *resident, makeCell func() error, then func()) error {
	if s.residents[r.id] != nil {
		return wire.ErrMalformed
	}
	s.add(r)
	s.hold(r)
	s.loading++
	s.chore([]*resident{r}, makeCell, func() {
		then()
		s.loading--
		s.release(r)
	})
	return nil
}

func (s *shift) create(ids []vnode.ID) error {
	for _, id := range ids {
		r := newResident(id)
		var cost cell.Cost
		err := s.load(r, func() (err error) {
			cost, err = r.create(s.worker.layout)
			return err
		}, func() { r.cost, s.cellBytes = cost, s.cellBytes+cost.Bytes })
		if err != nil {
			return err
		}
	}
	return nil
}

// takeState takes a message of the space that is not for a cell.
func (s *shift) takeState(msg delivery.Delivery) (err error) {
	in := wire.NewReader(msg.Data)
	switch msg.Tag {
	case tagCell:
		_, err = s.takeRecord(in, 0)
	case tagMove:
		err = s.takeCells(in, s.lender(msg.From))
		s.redeem(s.lender(msg.From))
	case tagLend:
		s.lender(msg.From).lend(in.Rest())
		s.redeem(s.lender(msg.From))
	case tagLendEnd:
		s.lender(msg.From).forget()
	default:
		return s.takeShare(msg)
	}
	if msg.From != s.proc.Self() {
		s.BytesIn += int64(len(msg.Data))
	}
	return cmp.Or(err, in.Done())
}

func (s *shift) takeRecord(in *wire.Reader, colour uint32) (*resident, error) {
	r, state, err := readRecord(s.worker.layout, in)
	if err != nil {
		return nil, err
	}
	r.colour = colour
	s.costly[r.id] = true
	s.undecoded += int64(len(state))
	return r, s.load(r, func() error { return r.decode(s.worker.layout, state) }, func() { s.undecoded -= int64(len(state)) })
}

// takeCells takes the state of a transfer; see move.go.
func (s *shift) takeCells(in *wire.Reader, from *lender) error {
	colour := uint32(in.Uint())
	for in.Len() > 0 {
		mail := wire.NewReader(in.Bytes())
		r, err := s.takeRecord(in, colour)
		if err != nil {
			return err
		}
		if err := from.expect(r.id, mail); err != nil {
			return err
		}
	}
	return nil
}

// assumeOnceLoaded pursues an order that brings the generation's first cells.
func (s *shift) assumeOnceLoaded(ids []vnode.ID) func() (bool, error) {
	var call *delivery.Call
	return func() (bool, error) {
		switch {
		case len(s.residents) < len(ids) || s.loading > 0:
			return false, nil
		case len(ids) == 0:
			return true, nil
		case call == nil:
			call, _ = s.proc.Assume(setOf(ids...))
		}
		return call.Done, call.Err
	}
}

// deal sends the records of cells to those who are to have them.
func (s *shift) deal(gifts []gift) {
	for _, g := range gifts {
		sh := s.find(g.Share)
		if sh == nil {
			return
		}
		wanted := vnode.Of(g.Cells...)
		for _, record := range sh.cells {
			if wanted.Contains(readCellID(s.worker.layout, wire.NewReader(record))) {
				s.courier.addFor(g.To, tagCell, record)
			}
		}
	}
}

// postMail sends the messages that crossed a checkpoint's cut once more.
func (s *shift) postMail(shares []shareID) error {
	for _, id := range shares {
		sh := s.find(id)
		if sh == nil {
			return nil
		}
		for _, data := range sh.mail {
			e, err := readEnvelope(s.worker.layout, data, 0)
			if err != nil {
				return err
			}
			s.Sent += int64(len(e.targets))
			s.InputDone -= e.credit()
			s.route(e)
		}
	}
	return nil
}
