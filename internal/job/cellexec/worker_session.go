package cellexec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// session is a worker's part in one generation. It accepts the invitation with its
// first report, joins the space when the driver welcomes it, and then takes orders.
type session struct {
	*Worker
	port     uint64
	accepted bool
	// space is nil until the driver's welcome. Until then, its frames wait in backlog.
	space   *job.Process
	backlog []job.Frame
	// ended is atomic so that a task which has yet to run can be skipped.
	ended atomic.Bool

	scheduler
	// bulk has records and shards. Unlike the other two, it pauses no handler when it is full.
	toCells, toDriver, bulk job.Outbox
	handlers                int   // that are running
	loading                 int   // the cells that wait to be created or decoded
	undecoded               int64 // the bytes of their encodings
	coreTime                coreTime

	// order is the one under way. advance takes it further, and reports whether it is done.
	order   *order
	advance func() (bool, error)
	// halted is the last order to migrate that is to end early, and cleanedUp the last
	// order to clean up. Shards sent under an earlier order than that are ignored.
	halted, cleanedUp uint64
	migration         *migration
	cut               *cut
	vital             bool // as in the last order to copy

	// These are by the address of the other process.
	payloadsSent   map[uint64]uint64
	payloadsFrom   map[uint64]*payloadTable
	incomingShards map[uint64]*checkpoint.Shard

	reporter
}

func newSession(w *Worker, port uint64) *session {
	return &session{
		Worker: w, port: port, scheduler: scheduler{cells: map[vnode.ID]*localCell{}}, reporter: reporter{costChanged: map[vnode.ID]bool{}},
		payloadsSent: map[uint64]uint64{}, payloadsFrom: map[uint64]*payloadTable{}, incomingShards: map[uint64]*checkpoint.Shard{},
	}
}

func (s *session) receive(f job.Frame) {
	switch {
	case f.Kind == job.KindSpace && s.space != nil:
		s.space.ReceiveFrame(f)
	case f.Kind == job.KindSpace: // others may hear of this worker's admission before it does
		f.Payload = bytes.Clone(f.Payload)
		s.backlog = append(s.backlog, f)
	case f.Kind == job.KindWelcome && s.accepted && s.space == nil:
		space, err := delivery.Join(f.Body, s.cfg.Limits, s.env.SpaceDialer(s.port))
		if err != nil {
			s.fail(fmt.Errorf("join the job's space: %w", err))
			return
		}
		s.space = &job.Process{Process: space}
		for _, f := range s.backlog {
			s.space.ReceiveFrame(f)
		}
		s.backlog = nil
	case f.Kind == job.KindOrder && s.space != nil:
		s.takeOrder(f.Payload)
	}
}

func (s *session) step() {
	if s.layout == nil {
		return
	}
	if s.space != nil {
		if err := s.work(); err != nil {
			s.fail(err)
			return
		}
		ended, err := s.space.Ended()
		if ended && err == nil { // it has retired
			s.endSession()
			s.shards.KeepOnly(0)
			return
		}
		// The driver founded the space. If it is not in there, this is the wrong side of a partition.
		if ended || s.space.Table().Members()[0].Port != job.DriverPort {
			s.exit(job.KindQuit, nil)
			return
		}
	}
	s.trackCoreTime()
	s.report()
}

// work receives, carries out the order and sends, until nothing more can be done.
func (s *session) work() error {
	for again := true; again; {
		if s.space.Err() != nil {
			s.space.Poll(&s.env)
			return nil
		}
		if s.leaving {
			s.space.BeginLeave() // so that no more cells come
		}
		if err := s.receiveFromSpace(); err != nil {
			return err
		}
		s.yieldMemory()
		if err := s.carryOutOrder(); err != nil {
			return err
		}
		sent := s.toCells.Flush(s.space)
		sent = s.toDriver.Flush(s.space) || sent
		sent = s.bulk.Flush(s.space) || sent
		news := s.space.Poll(&s.env)
		again = sent || news.Mail || news.Calls || news.Room
	}
	if s.priorityErr != nil || s.memory.Set(max(s.cellBytes+s.messageBytes, s.Reserved)) {
		return s.priorityErr
	}
	return fmt.Errorf("%w: its cells take %s and their unhandled messages %s, and it has %s for the job (see --memory)",
		cell.ErrMemory, size(s.cellBytes), size(s.messageBytes), size(s.memory.Capacity()))
}

// fail ends the job. The session must not have ended.
func (s *session) fail(err error) {
	s.cfg.Logger.Warn("job failed", "error", err)
	s.exit(job.KindFailure, err)
}

func (s *session) sortedCells() []*localCell {
	return slices.SortedFunc(maps.Values(s.cells), func(a, b *localCell) int { return cmp.Compare(a.id, b.id) })
}

// cellTask returns a task that has the given held cells to itself while it works. If
// the work succeeds and the session has not ended, it calls then.
func (s *session) cellTask(cells []*localCell, work func() error, then func()) *job.Task {
	for _, c := range cells {
		c.inTask = true
	}
	return s.newTask(func() error {
		if s.ended.Load() {
			return nil
		}
		return work()
	}, func(err error) {
		for _, c := range cells {
			c.inTask = false
		}
		switch {
		case s.ended.Load():
			s.closeCells(cells, func() {})
		case err != nil:
			s.fail(err)
		default:
			then()
			for _, c := range cells {
				s.offerToCut(c)
			}
		}
	})
}

func (s *session) inBackground(cells []*localCell, work func() error, then func()) {
	s.background = append(s.background, s.cellTask(cells, work, then))
}

// closeCells ends cells that are no longer this node's to run.
func (s *session) closeCells(cells []*localCell, then func()) {
	if len(cells) == 0 {
		return
	}
	s.background = append(s.background, s.newTask(func() (err error) {
		for _, c := range cells {
			err = errors.Join(err, c.close())
		}
		return err
	}, func(err error) {
		switch {
		case err == nil:
			then()
		case s.ended.Load():
			s.cfg.Logger.Warn("closing a cell", "error", err)
		default:
			s.fail(err)
		}
	}))
}
