package cellexec

import (
	"errors"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/rpc"
)

// cut is a worker's part in taking a checkpoint, by the method of Lai and Yang. No
// node waits for another: a cell stands still only until it is saved.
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
	began  time.Time
	// shard is nil unless this node keeps it. to are the others who get it.
	shard *checkpoint.Shard
	to    []uint64

	unsaved       int
	savable       []*localCell // those that must be saved, and are in no task
	encodingBytes int64        // of the tasks that are out
	crossed       []message
	// outputBytes were sent to the driver during the cut. The driver has to take them in.
	outputBytes int64
}

func (s *session) beginCut(o order) {
	header := shardHeader{job.ShardID{Checkpoint: o.No, Port: s.port}, o.No}
	s.cut = &cut{colour: o.Colour, to: o.To, unsaved: s.cells, began: s.env.Now()}
	s.stopped = o.Last
	if s.InTransit, s.Waited = s.unhandled(), 0; o.Keep != 0 {
		s.cut.shard = checkpoint.NewShard(header.ShardID)
	}
	for _, to := range o.To {
		s.bulk.AddFor(to, tagShardBegin, rpc.Marshal(header))
	}
	for _, c := range s.allCells() {
		s.holdForCut(c)
		s.offerToCut(c)
	}
}

func (s *session) holdForCut(c *localCell) {
	if !c.mustSave {
		c.mustSave = true
		s.hold(c)
	}
}

func (s *session) offerToCut(c *localCell) {
	if s.cut != nil && c.mustSave && !c.inTask {
		s.cut.savable = append(s.cut.savable, c)
	}
}

func (s *session) noteCrossed(m message) {
	m.owner.Hold()
	s.cut.crossed = append(s.cut.crossed, m)
	s.InTransit--
}

// saveCells saves the cells that it can, and reports whether all are saved.
func (s *session) saveCells() (bool, error) {
	for len(s.cut.savable) > 0 && s.maySave() {
		s.saveCell(s.cut, job.Dequeue(&s.cut.savable))
	}
	return s.cut.unsaved == 0, nil
}

// maxSavers bounds the tasks that are queued to encode a shard which is kept in memory.
const maxSavers = 1024

// maySave bounds the records that wait to be sent, unless they are kept here anyway.
func (s *session) maySave() bool {
	if s.cut.shard != nil {
		return len(s.background)+len(s.yielding) < maxSavers
	}
	return s.cut.encodingBytes+s.bulk.Bytes < 2*s.batchBytes() && !slices.ContainsFunc(s.cut.to, s.lagsBehind)
}

// lagsBehind reports whether a process has yet to take the cells that it was sent. They may be large.
func (s *session) lagsBehind(address uint64) bool {
	room, err := s.space.HasRoom(s.space.Self(), interval.Range(address, address+1), tagShardCell)
	return !room && err == nil
}

func (s *session) saveCell(cut *cut, c *localCell) {
	c.colour, c.mustSave = cut.colour, false
	for _, m := range c.mailbox() {
		if m.colour < cut.colour {
			s.noteCrossed(m)
		}
	}
	record, bytes := []byte(c.recordHead()), max(c.cost.Bytes, s.batchBytes()/16, 1)
	s.saved, cut.encodingBytes = append(s.saved, s.reportCost(c)), cut.encodingBytes+bytes
	s.reportNow = s.reportNow || len(s.saved) >= maxReported
	s.inBackground([]*localCell{c}, func() (err error) {
		record, err = c.appendState(record)
		return err
	}, func() {
		s.release(c)
		cut.encodingBytes -= bytes
		cut.unsaved--
		s.addToCut(cut, tagShardCell, record)
	})
}

// addToCut adds a piece to the cut's shard, here and at its other destinations.
func (s *session) addToCut(cut *cut, tag int, data []byte) {
	if s.cut != cut { // it has been given up
		return
	}
	if cut.shard != nil && !s.addToShard(cut.shard, tag, data) {
		cut.shard = nil
	}
	for _, to := range cut.to {
		s.bulk.AddFor(to, tag, data)
	}
}

// seal saves the messages that crossed the cut, and completes the shard.
func (s *session) seal() (advance func() (bool, error), err error) {
	cut := s.cut
	if cut == nil || cut.unsaved > 0 {
		return nil, errors.New("there is no cut to seal")
	}
	envelopes := bundle(cut.crossed)
	cut.crossed = nil
	return func() (bool, error) {
		for len(envelopes) > 0 && s.maySave() {
			e := job.Dequeue(&envelopes)
			var data []byte
			cut.encodingBytes += e.size()
			s.yielding = append(s.yielding, s.taskOn(nil, func() error { data = e.record(); return nil }, func() {
				cut.encodingBytes -= e.size()
				s.addToCut(cut, tagShardMessage, data)
			}))
		}
		if len(envelopes) > 0 || cut.encodingBytes > 0 {
			return false, nil
		}
		s.addToCut(cut, tagShardEnd, nil)
		s.cut = nil
		return true, nil
	}, nil
}

// cleanUp ends all work on checkpoints, whether the last has succeeded or not.
func (s *session) cleanUp(o order) {
	s.dropIncompleteShards()
	s.shards.KeepOnly(o.Keep)
	s.cut, s.cleanedUp, s.bulk, s.stopped = nil, o.No, job.Outbox{}, false
	for _, c := range s.allCells() {
		if c.colour != o.Colour && c.mustSave {
			c.mustSave = false
			s.release(c)
		}
		c.colour = o.Colour
	}
}

// findShard returns a shard that the driver expects here. If it is gone, the driver is told.
func (s *session) findShard(id job.ShardID) *checkpoint.Shard {
	for _, shard := range s.shards.Complete {
		if shard.ShardID == id {
			return shard
		}
	}
	s.noteDropped()
	return nil
}

func (s *session) noteDropped() { s.Dropped, s.reportNow = s.Dropped+1, true }

// addToShard adds the next piece. If there is no room, the shard is dropped.
func (s *session) addToShard(shard *checkpoint.Shard, tag int, data []byte) bool {
	switch {
	case !s.shards.Grow(shard, data):
		s.noteDropped()
		return false
	case tag == tagShardCell:
		shard.Cells = append(shard.Cells, data)
	case tag == tagShardMessage:
		shard.Messages = append(shard.Messages, data)
	default:
		s.shards.Keep(shard)
		s.reportNow = true
	}
	return true
}

func (s *session) receiveShard(msg delivery.Delivery) (err error) {
	switch shard := s.incomingShards[msg.From]; {
	case !slices.Contains(shardTags, msg.Tag) || msg.Tag == tagShardBegin && shard != nil:
		return wire.ErrMalformed
	case msg.Tag == tagShardBegin:
		var header shardHeader
		if err = rpc.Unmarshal(msg.Data, &header); err == nil && header.Order > s.cleanedUp {
			s.incomingShards[msg.From] = checkpoint.NewShard(header.ShardID)
		}
	case shard != nil && (!s.addToShard(shard, msg.Tag, msg.Data) || msg.Tag == tagShardEnd):
		delete(s.incomingShards, msg.From)
	}
	return err
}

// sendShards queues the shards of an order's transfers, and returns them.
func (s *session) sendShards(o order, out *job.Outbox) (queued []*checkpoint.Shard) {
	for _, t := range o.Transfers {
		shard := s.findShard(t.Shard)
		if shard == nil {
			break
		}
		queued = append(queued, shard)
		out.AddFor(t.To, tagShardBegin, rpc.Marshal(shardHeader{t.Shard, o.No}))
		for _, record := range shard.Cells {
			out.AddFor(t.To, tagShardCell, record)
		}
		for _, data := range shard.Messages {
			out.AddFor(t.To, tagShardMessage, data)
		}
		out.AddFor(t.To, tagShardEnd, nil)
	}
	return queued
}

// upload sends shards to the driver's disk. They keep their memory until they are sent,
// even if a later checkpoint replaces them.
func (s *session) upload(o order) {
	s.endUpload()
	s.uploading = s.sendShards(o, &s.toDisk)
	for _, shard := range s.uploading {
		shard.Retain()
	}
}

// endUpload reports whether there was one.
func (s *session) endUpload() bool {
	if s.uploading == nil {
		return false
	}
	for _, shard := range s.uploading {
		s.shards.Free(shard)
	}
	s.uploading, s.toDisk = nil, job.Outbox{}
	return true
}

// dropIncompleteShards reports whether there were any.
func (s *session) dropIncompleteShards() bool {
	dropped := len(s.incomingShards) > 0
	for _, shard := range s.incomingShards {
		s.shards.Free(shard)
	}
	if clear(s.incomingShards); s.cut != nil && s.cut.shard != nil {
		s.shards.Free(s.cut.shard)
		s.cut.shard, dropped = nil, true
	}
	return dropped
}

// yieldMemory drops shards if the cells of any job have taken their memory.
func (s *session) yieldMemory() {
	if s.cfg.Memory.Spare() >= 0 {
		return
	}
	if s.endUpload() {
		s.noteDropped()
	}
	if s.dropIncompleteShards() {
		s.noteDropped()
	}
	if len(s.shards.Complete) > 0 && s.cfg.Memory.Spare() < 0 {
		s.shards.KeepOnly(0)
		s.noteDropped()
	}
}
