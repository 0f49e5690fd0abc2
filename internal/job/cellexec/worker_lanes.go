package cellexec

import (
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/interval"
)

// lanes has the messages for cells that wait for the space's credit, by the process that
// they go to. So a slow or stopped process holds up only the cells that send to it. They
// cannot deadlock, since a worker takes messages whatever its handlers do.
type lanes struct {
	all   []*lane
	bytes int64
	index uint64 // of the space's log, by which the messages were sorted
	// stalled is the part of bytes that does not count towards highWater.
	stalled int64
}

type lane struct {
	job.Outbox
	holder uint64 // 0 for the IDs that nobody holds
	// paused has the cells that have sent into it while it was full, and are held until it is not.
	paused []*localCell
	moved  bool // since the last review
}

func (s *session) laneIsFull(l *lane) bool { return l.Bytes > s.cfg.Limits.Credit/4 }

// post sends a packet to the processes that have credit for it, and queues it for the
// rest. sender is the cell whose handler has just sent it, or nil.
func (s *session) post(p job.Packet, sender *localCell) {
	if s.space.TrySendPacket(p) {
		return
	}
	unheld := p.To
	for _, part := range s.space.Table().ByHolder(p.To) {
		unheld = unheld.Subtract(part.IDs)
		s.postTo(part.Holder, part.IDs, p, sender)
	}
	if !unheld.Empty() {
		s.postTo(0, unheld, p, sender)
	}
}

func (s *session) postTo(holder uint64, ids interval.Set, p job.Packet, sender *localCell) {
	if p.To = ids; s.space.TrySendPacket(p) {
		return
	}
	i := slices.IndexFunc(s.lanes.all, func(l *lane) bool { return l.holder == holder })
	if i < 0 {
		i, s.lanes.all = len(s.lanes.all), append(s.lanes.all, &lane{holder: holder, moved: true})
	}
	l := s.lanes.all[i]
	l.Add(p)
	s.lanes.bytes += p.Size()
	if sender != nil && s.laneIsFull(l) && (len(l.paused) == 0 || l.paused[len(l.paused)-1] != sender) {
		s.hold(sender)
		l.paused = append(l.paused, sender)
	}
}

// flushLanes sends what there is credit for, and reports whether that was anything.
func (s *session) flushLanes() (sent bool) {
	if index := s.space.Table().Index(); index != s.lanes.index { // cells may have moved
		old := s.lanes.all
		s.lanes, sent = lanes{index: index, stalled: s.lanes.stalled}, len(old) > 0
		for _, l := range old {
			for _, p := range l.Queue {
				s.post(p, nil)
			}
			s.resume(l)
		}
	}
	s.lanes.all = slices.DeleteFunc(s.lanes.all, func(l *lane) bool {
		if before := l.Bytes; l.Flush(s.space) {
			s.lanes.bytes, l.moved, sent = s.lanes.bytes-before+l.Bytes, true, true
		}
		if !s.laneIsFull(l) {
			s.resume(l)
		}
		return l.Empty()
	})
	return sent
}

func (s *session) resume(l *lane) {
	for _, c := range l.paused {
		if s.cell(c.id) == c { // or else it has moved away
			s.release(c)
		}
	}
	l.paused = nil
}

// findStalledLanes is called at each review. Each cell may add one
// handler's messages to a full lane, and those of many could stop all handlers. So a lane
// that stands still may borrow half of the memory that nothing else uses.
func (s *session) findStalledLanes() {
	var stalled int64
	for _, l := range s.lanes.all {
		if !l.moved {
			stalled += l.Bytes
		}
		l.moved = false
	}
	s.lanes.stalled = min(stalled, max(s.cfg.Memory.Spare()/2, 0))
}
