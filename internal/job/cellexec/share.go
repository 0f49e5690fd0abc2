package cellexec

import (
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
)

// share is one worker's part of a checkpoint, in memory: the records of its
// cells, and the envelopes that crossed the cut on their way to them.
type share struct {
	id          shareID
	cells, mail [][]byte
	bytes       int64
}

// shelf has a worker's whole shares.
type shelf struct {
	budget *job.Budget
	whole  []*share
}

func (sf *shelf) free(sh *share) { sf.budget.AddCopy(-sh.bytes) }

func (sf *shelf) drop(match func(*share) bool) {
	sf.whole = slices.DeleteFunc(sf.whole, func(sh *share) bool {
		if match(sh) {
			sf.free(sh)
		}
		return match(sh)
	})
}

// keepOnly drops the shares of all checkpoints but one. None has the number 0.
func (sf *shelf) keepOnly(checkpoint uint64) {
	sf.drop(func(sh *share) bool { return sh.id.Checkpoint != checkpoint })
}

func (sf *shelf) holdings() (all []holding) {
	for _, sh := range sf.whole {
		all = append(all, holding{sh.id, sh.bytes})
	}
	return all
}

// copying is a shift's part in sending shares about.
type copying struct {
	incoming map[uint64]*share // by sender
	// settled is the order that ended the copying under all earlier ones.
	settled uint64
	vital   bool // as in the last order to copy
}

// find returns a share that the driver takes us to have, or tells it otherwise.
func (s *shift) find(id shareID) *share {
	for _, sh := range s.worker.shares.whole {
		if sh.id == id {
			return sh
		}
	}
	s.noteDropped()
	return nil
}

func (s *shift) noteDropped() { s.Dropped, s.urgent = s.Dropped+1, true }

// addToShare adds the next piece. If there is no room, the share is dropped.
func (s *shift) addToShare(sh *share, tag int, data []byte) bool {
	shelf := &s.worker.shares
	bytes := int64(cap(data)) + letterSize
	if !shelf.budget.AddCopy(bytes) {
		shelf.free(sh)
		s.noteDropped()
		return false
	}
	switch sh.bytes += bytes; tag {
	case tagShareCell:
		sh.cells = append(sh.cells, data)
	case tagShareMail:
		sh.mail = append(sh.mail, data)
	default:
		shelf.drop(func(other *share) bool { return other.id == sh.id })
		shelf.whole, s.urgent = append(shelf.whole, sh), true
	}
	return true
}

func (s *shift) takeShare(msg delivery.Delivery) error {
	sh := s.incoming[msg.From]
	switch {
	case !slices.Contains(shareTags, msg.Tag) || msg.Tag == tagShareBegin && sh != nil:
		return wire.ErrMalformed
	case msg.Tag == tagShareBegin:
		header, err := readShareHeader(msg.Data)
		if err == nil && header.order > s.settled {
			s.incoming[msg.From] = &share{id: header.shareID}
		}
		return err
	case sh != nil && (!s.addToShare(sh, msg.Tag, msg.Data) || msg.Tag == tagShareEnd):
		delete(s.incoming, msg.From)
	}
	return nil
}

func (s *shift) sendShares(o order) {
	s.vital = o.Vital
	for _, g := range o.Gifts {
		sh := s.find(g.Share)
		if sh == nil {
			return
		}
		s.courier.addFor(g.To, tagShareBegin, shareHeader{sh.id, o.No}.encode())
		for _, record := range sh.cells {
			s.courier.addFor(g.To, tagShareCell, record)
		}
		for _, data := range sh.mail {
			s.courier.addFor(g.To, tagShareMail, data)
		}
		s.courier.addFor(g.To, tagShareEnd, nil)
	}
}

// dropUnfinished drops the shares that are not whole, and reports whether there were any.
func (s *shift) dropUnfinished() (dropped bool) {
	if c := s.cut; c != nil && c.share != nil {
		s.worker.shares.free(c.share)
		c.share, dropped = nil, true
	}
	for from, sh := range s.incoming {
		s.worker.shares.free(sh)
		delete(s.incoming, from)
		dropped = true
	}
	return dropped
}

func (s *shift) abandonCopies() {
	s.dropUnfinished()
	s.cut = nil
}

// yieldMemory drops shares if cells, of any job, have taken their memory.
func (s *shift) yieldMemory() {
	shelf := &s.worker.shares
	if shelf.budget.Spare() < 0 && s.dropUnfinished() {
		s.noteDropped()
	}
	if len(shelf.whole) > 0 && shelf.budget.Spare() < 0 {
		shelf.keepOnly(0)
		s.noteDropped()
	}
}
