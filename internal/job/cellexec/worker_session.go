package cellexec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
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
	// ctx ends with the session. Handlers see it, and a task that has yet to run is then skipped.
	ctx    context.Context
	cancel context.CancelFunc

	scheduler
	// These wait for the space's credit. bulk has records and shards. Only the first two pause handlers.
	lanes                   lanes
	toDriver, bulk, notices job.Outbox
	// maxUnsent is highWater for this node.
	maxUnsent int64
	// When the mailboxes are full, the cells in throttling stop their senders; see worker_pressure.go.
	throttling []*localCell
	reviewDue  time.Time
	// posted is set when a message has been given to an outbox since the last step.
	posted bool
	spaceBuffers
	reservation

	turns     int // that are under way
	freeTurns []*turn
	loading   int   // the tasks that create or decode cells
	undecoded int64 // the bytes of their encodings, and of the tasks
	meter     meter

	// order is the one under way. advance takes it further, and reports whether it is done.
	order   *order
	advance func() (bool, error)
	// halted is the last order to migrate that is to end early, and cleanedUp the last
	// order to clean up. Shards sent under an earlier order than that are ignored.
	halted, cleanedUp uint64
	migration         *migration
	cut               *cut
	vital             bool // as in the last order to copy
	stopped           bool // by the job's last cut
	// toDisk has what is left to send of the shards in uploading.
	toDisk    job.Outbox
	uploading []*checkpoint.Shard

	// These are by the address of the other process.
	payloadsSent   map[uint64]uint64
	payloadsFrom   map[uint64]*payloadTable
	incomingShards map[uint64]*checkpoint.Shard

	reporter
}

func newSession(w *Worker, port uint64) *session {
	ctx, cancel := context.WithCancel(context.Background())
	return &session{
		Worker: w, port: port, ctx: ctx, cancel: cancel, maxUnsent: inPassing(highWater, w.cfg.Memory.Total()), reservation: reservation{maxTurns: 1},
		payloadsSent: map[uint64]uint64{}, payloadsFrom: map[uint64]*payloadTable{}, incomingShards: map[uint64]*checkpoint.Shard{},
	}
}

// receive reports whether the frame was the space's, and its messages are in their mailboxes.
func (s *session) receive(f *job.Frame) bool {
	switch {
	case f.Kind == job.KindSpace && s.space != nil:
		s.space.ReceiveFrame(f)
		s.space.TakeMailNews()
		err := s.receiveFromSpace()
		if err != nil {
			s.fail(err)
		}
		return err == nil
	case f.Kind == job.KindSpace: // others may hear of this worker's admission before it does
		s.backlog = append(s.backlog, *f)
		s.backlog[len(s.backlog)-1].Payload = bytes.Clone(f.Payload)
	case f.Kind == job.KindWelcome && s.accepted && s.space == nil:
		space, err := delivery.Join(f.Body, s.cfg.Limits, s.env.SpaceDialer(s.port))
		if err != nil {
			s.fail(fmt.Errorf("join the job's space: %w", err))
			break
		}
		s.space = &job.Process{Process: space}
		for _, f := range s.backlog {
			s.space.ReceiveFrame(&f)
		}
		s.backlog = nil
	case f.Kind == job.KindOrder && s.space != nil:
		s.takeOrder(f.Payload)
	}
	return false
}

// settled reports whether [session.account] is all that a step would do, as after most messages.
func (s *session) settled() bool { return s.order == nil && !s.posted && !s.space.HasNews() }

// tick does all that goes by the clock, so that a message need not look at it.
func (s *session) tick() {
	if s.reportLater = !s.env.Due(s.reportDue); s.env.Due(s.reviewDue) {
		s.reviewDue = s.env.Now().Add(reviewEvery)
		s.findStalledLanes()
		s.liftPassedOver()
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
	s.account()
}

// work receives, carries out the order and sends, until nothing more can be done.
func (s *session) work() error {
	s.space.Poll(&s.env) // the first round answers all the news so far
	for again := true; again && s.space.Err() == nil; {
		if s.leaving {
			s.space.BeginLeave() // so that no more cells come
		}
		if err := s.receiveFromSpace(); err != nil {
			return err
		}
		if err := s.carryOutOrder(); err != nil {
			return err
		}
		s.posted = false
		sent := s.flushLanes()
		sent = s.notices.Flush(s.space) || sent
		sent = s.toDriver.Flush(s.space) || sent
		sent = s.bulk.Flush(s.space) || sent
		if sent = s.toDisk.Flush(s.space) || sent; s.toDisk.Empty() {
			s.endUpload()
		}
		news := s.space.Poll(&s.env)
		again = sent || news.Mail || news.Calls || news.Room
	}
	return nil
}

// fail ends the job. The session must not have ended.
func (s *session) fail(err error) {
	s.cfg.Logger.Warn("job failed", "error", err)
	s.exit(job.KindFailure, err)
}

// inBackground queues a [session.taskOn] the cells.
func (s *session) inBackground(cells []*localCell, work func() error, then func()) {
	s.background = append(s.background, s.taskOn(cells, work, then))
}

// taskOn returns a task that has the given held cells to itself while it works. If
// the work succeeds and the session has not ended, it calls then.
func (s *session) taskOn(cells []*localCell, work func() error, then func()) *job.Task {
	for _, c := range cells {
		c.inTask = true
	}
	return s.newTask(func() error {
		if s.ctx.Err() != nil {
			return nil
		}
		return work()
	}, func(err error) {
		if s.endTask(err, cells...) {
			then()
			for _, c := range cells {
				s.offerToCut(c)
			}
		}
	})
}

// endTask takes cells back from a task, and reports whether the session goes on.
func (s *session) endTask(err error, cells ...*localCell) bool {
	for _, c := range cells {
		c.inTask = false
	}
	if s.ended() {
		s.closeCells(slices.Clone(cells), func() {})
	} else if err != nil {
		s.fail(err)
	}
	return !s.ended()
}

func (s *session) ended() bool { return s.session != s }

// closeCells ends cells that are no longer this node's to run.
func (s *session) closeCells(cells []*localCell, then func()) {
	if len(cells) == 0 {
		return
	}
	s.addTask(func() (err error) {
		for _, c := range cells {
			err = errors.Join(err, c.close())
		}
		return err
	}, func(err error) {
		switch {
		case err == nil:
			then()
		case s.ended():
			s.cfg.Logger.Warn("closing a cell", "error", err)
		default:
			s.fail(err)
		}
	})
}
