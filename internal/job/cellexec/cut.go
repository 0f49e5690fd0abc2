package cellexec

import (
	"errors"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
)

// cut is a worker's part in taking a checkpoint, after Lai and Yang. Nothing
// waits for another node: a cell stands still only until it is saved.
//
// Saving a cell gives it the cut's colour, and each message has its sender's. A
// cell is saved before it handles a message of the new colour, so no saved cell
// has seen what another had yet to send. The messages of the old colour that a
// cell has not handled by then have crossed the cut, and are saved too.
//
// To know when the last has arrived, each worker keeps a balance: messages of the
// old colour that it sent, less those that it handled or saved. Once all cells
// are saved the balances only fall, and they add up to zero at the end.
type cut struct {
	colour uint32
	// share is nil unless this node keeps one. to are the others who get it.
	share *share
	to    []uint64

	unsaved  int
	savable  []*resident // due, and in no task
	saving   int64       // the bytes of the tasks that are out
	costs    []cellCost
	crossers []letter

	began time.Time
	// output is the bytes sent to the driver meanwhile, which it has to take in.
	output int64
}

func (s *shift) beginCut(o order) {
	c := &cut{colour: o.Colour, to: o.To, unsaved: len(s.residents), began: s.worker.env.Now()}
	header := shareHeader{shareID{o.No, s.port}, o.No}
	if o.Keep != 0 {
		c.share = &share{id: header.shareID}
	}
	s.cut, s.Open, s.Waited = c, s.unhandled(), 0
	for _, to := range c.to {
		s.courier.addFor(to, tagShareBegin, header.encode())
	}
	for _, r := range s.cells() {
		s.makeDue(r)
		s.offerToCut(r)
	}
}

func (s *shift) makeDue(r *resident) {
	if !r.due {
		r.due = true
		s.hold(r)
	}
}

func (s *shift) offerToCut(r *resident) {
	if s.cut != nil && r.due && !r.inTask {
		s.cut.savable = append(s.cut.savable, r)
	}
}

// deliver posts a letter, and minds on which side of the cut it was sent.
func (s *shift) deliver(r *resident, p *parcel, t target) {
	if p.colour > r.colour { // it has overtaken the order to cut
		s.makeDue(r)
	}
	l := s.post(r, p, t)
	if c := s.cut; c != nil && r.colour == c.colour && p.colour < c.colour {
		s.cross(l)
		s.urgent = s.urgent || c.unsaved == 0
	}
}

func (s *shift) cross(l letter) {
	s.cut.crossers = append(s.cut.crossers, l)
	s.Open--
}

// saveCells pursues the order to cut.
func (s *shift) saveCells() (bool, error) {
	c := s.cut
	for len(c.savable) > 0 && s.maySave() {
		s.save(job.Dequeue(&c.savable))
	}
	if c.unsaved == 0 {
		s.saved = c.costs
	}
	return c.unsaved == 0, nil
}

// maySave bounds the records that wait to be sent, unless they are kept anyway.
func (s *shift) maySave() bool {
	return s.cut.share != nil || s.cut.saving+s.courier.bytes < 2*s.batchBytes()
}

func (s *shift) save(r *resident) {
	c := s.cut
	r.colour, r.due = c.colour, false
	for _, l := range r.mail() {
		if l.colour < c.colour {
			s.cross(l)
		}
	}
	c.costs = append(c.costs, r.costNews())
	record, bytes := []byte(r.counters()), max(r.cost.Bytes, s.batchBytes()/16, 1)
	c.saving += bytes
	s.chore([]*resident{r}, func() (err error) {
		if record, err = r.appendCell(record); err != nil {
			return err
		}
		return checkRecord(r.id, record)
	}, func() {
		s.release(r)
		c.saving -= bytes
		c.unsaved--
		s.addPiece(c, tagShareCell, record)
	})
}

func (s *shift) addPiece(c *cut, tag int, data []byte) {
	if s.cut != c {
		return
	}
	if c.share != nil && !s.addToShare(c.share, tag, data) {
		c.share = nil
	}
	for _, to := range c.to {
		s.courier.addFor(to, tag, data)
	}
}

// seal saves the messages that crossed the cut, and ends the share.
func (s *shift) seal() (pursue func() (bool, error), err error) {
	c := s.cut
	if c == nil || c.unsaved > 0 {
		return nil, errors.New("there is no cut to seal")
	}
	mail := bundle(c.crossers)
	c.crossers = nil
	return func() (bool, error) {
		for len(mail) > 0 && s.maySave() {
			e := job.Dequeue(&mail)
			var data []byte
			c.saving += e.size()
			s.chore(nil, func() error { data = e.encode(); return nil }, func() {
				c.saving -= e.size()
				s.addPiece(c, tagShareMail, data)
			})
		}
		if len(mail) > 0 || c.saving > 0 {
			return false, nil
		}
		s.addPiece(c, tagShareEnd, nil)
		s.cut = nil
		return true, nil
	}, nil
}

// settle ends all work on checkpoints, whether the last has succeeded or not.
func (s *shift) settle(o order) {
	s.abandonCopies()
	s.worker.shares.keepOnly(o.Keep)
	s.settled, s.courier = o.No, outbox{}
	for _, r := range slices.DeleteFunc(s.cells(), func(r *resident) bool { return r.colour == o.Colour }) {
		if r.colour = o.Colour; r.due {
			r.due = false
			s.release(r)
		}
	}
}
