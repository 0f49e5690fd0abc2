package cellexec

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// reportEvery is how often a worker that has news tells the driver.
	reportEvery = 100 * time.Millisecond
	// With the costs of maxReported cells it does so at once, which keeps reports small.
	maxReported = 1 << 14
)

func (s *session) takeOrder(data []byte) {
	var o order
	switch err := rpc.Unmarshal(data, &o); {
	case err != nil:
		s.fail(fmt.Errorf("decode an order: %w", err))
	case o.Kind == orderHalt:
		if s.order != nil && s.order.Kind == orderMigrate {
			s.halted = s.order.No
		}
	case o.Kind == orderUpload:
		s.upload(o)
	case o.Kind == orderPoll:
		s.poll = o.No
	case o.Kind == orderReport:
		s.Wave, s.reportNow = o.No, true
	default:
		s.order, s.advance = &o, nil
	}
}

// carryOutOrder takes the order that is under way as far as it can.
func (s *session) carryOutOrder() (err error) {
	// A leaver in a hurry does not wait for the order to retire.
	if s.hurried && s.order == nil && s.cells == 0 && s.space.HoldsNothing() {
		s.order = &order{Kind: orderRetire}
	}
	o := s.order
	if o == nil {
		return nil
	}
	if s.advance == nil {
		// The cells of the last migration may not all have been read out of the space.
		if o.Kind != orderRestore && s.space.Held().Len() > uint64(s.cells) {
			return nil
		}
		if s.advance, err = s.beginOrder(*o); err != nil {
			return err
		}
	}
	done, err := s.advance()
	if done {
		s.Done, s.reportNow, s.order, s.advance = o.No, true, nil, nil
	}
	return err
}

// beginOrder starts on an order, and returns the function that takes it further.
func (s *session) beginOrder(o order) (advance func() (bool, error), err error) {
	if slices.ContainsFunc(o.Cells, s.layout.lacks) {
		return nil, wire.ErrMalformed
	}
	switch o.Kind {
	case orderReserve:
		return s.reserve(o), nil
	case orderCreate:
		return s.assumeOnceLoaded(o.Cells), s.createCells(o.Cells)
	case orderRestore:
		s.sendCellsFromShards(o.Transfers)
		return s.assumeOnceLoaded(o.Cells), nil
	case orderMigrate:
		s.migration = &migration{transfers: o.Transfers, payloads: map[*int32]uint64{}}
		return s.migrate, nil
	case orderCut:
		s.beginCut(o)
		return s.saveCells, nil
	case orderSeal:
		return s.seal()
	case orderRetire:
		return s.retire, nil

	// The rest are done at once.
	case orderResend:
		err = s.resendMessages(o.Shards)
	case orderCopy:
		s.vital = o.Vital
		s.sendShards(o, &s.bulk)
	case orderCleanUp:
		s.cleanUp(o)
	default:
		err = fmt.Errorf("unknown order %q", o.Kind)
	}
	return func() (bool, error) { return true, nil }, err
}

// retire takes a worker that has no cells out of the space. It is never done:
// the session ends with it.
func (s *session) retire() (bool, error) {
	if s.endUpload(); s.hurried && !s.vital {
		s.bulk.Drop(shardTags)
	}
	if s.lanes.bytes == 0 && s.notices.Empty() && s.toDriver.Empty() && s.bulk.Empty() && !s.expectsPayloads() {
		s.space.Close()
		s.reportNow = true
	}
	return false, nil
}

// reporter is what a worker has to tell the driver.
type reporter struct {
	status
	moved       []transfer
	saved       []cellCost
	costChanged []*localCell
	// poll is the wave that is to be answered when the worker is idle.
	poll uint64

	// A report goes at once if reportNow is set, or else at reportDue if it has news.
	// reportLater is set until the tick at that time.
	reportNow, reportLater bool
	reportDue              time.Time
	lastStatus             status
}

// noteCost has the next report tell a cell's cost.
func (s *session) noteCost(c *localCell) {
	if !c.costChanged {
		c.costChanged, s.costChanged = true, append(s.costChanged, c)
	}
	s.reportNow = s.reportNow || len(s.costChanged) >= maxReported
}

func (s *session) report() {
	if s.poll > s.Wave && s.idle() {
		s.Wave, s.reportNow = s.poll, true
	}
	if !s.reportNow && s.reportLater {
		return
	}
	s.reportDue, s.reportLater = s.env.Now().Add(reportEvery), true
	s.env.WakeBy(s.reportDue)
	s.endSample()

	s.Zone, s.Machine, s.Workers, s.WantsToLeave, s.LeaveWithin = s.cfg.Zone, s.cfg.Machine, s.cfg.Workers, s.leaving, s.leaveWithin
	s.Memory, s.Capacity, s.Spare = s.cfg.Memory.Total(), s.memory.Capacity(), s.cfg.Memory.Spare()
	s.Ahead, s.Outranked = s.standing.Ahead, s.standing.Outranked
	s.Tasks, s.Queued, s.fullAt = s.Handled, s.queued, s.mailLimit()
	if !s.reportNow && s.status == s.lastStatus && len(s.costChanged) == 0 {
		return
	}
	r := report{status: s.status, Moved: s.moved, Saved: s.saved}
	for _, shard := range s.shards.Complete {
		r.Shards = append(r.Shards, shard.ShardInfo)
	}
	for _, c := range s.costChanged {
		if c.costChanged = false; s.cell(c.id) == c { // or else it has moved away
			r.Costs = append(r.Costs, s.reportCost(c))
		}
	}
	s.sendToDriver(job.KindReport, rpc.Marshal(r))
	s.accepted, s.lastStatus, s.reportNow, s.moved, s.saved, s.costChanged = true, s.status, false, nil, nil, nil
}
