package cellexec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
)

// shift is a worker's part in one generation. This file has its life; traffic.go
// has the way of a message, and orders.go and reports.go its dealings with the
// driver.
type shift struct {
	worker *Worker
	port   uint64
	// proc is nil until the driver's welcome. Frames wait in backlog till then.
	proc    *process
	backlog []job.Frame
	// over is atomic so that a task which has yet to run can be skipped.
	over atomic.Bool

	scheduler
	// courier has records and shares, and so holds up no handler.
	toCells, toDriver, courier outbox
	reserved                   int64
	handlers                   int   // that are running
	loading                    int   // cells
	undecoded                  int64 // the bytes of their encodings

	// order is the one under way, and pursue reports whether it is carried out.
	order  *order
	pursue func() (bool, error)
	giving *giving
	halted uint64 // the last order to give that is to end early
	cut    *cut
	loans
	demand demand
	copying
	reporting
}

func newShift(w *Worker, port uint64) *shift {
	return &shift{
		worker: w, port: port,
		scheduler: scheduler{residents: map[vnode.ID]*resident{}},
		loans:     loans{lentTo: map[uint64]uint64{}, lenders: map[uint64]*lender{}},
		copying:   copying{incoming: map[uint64]*share{}},
		reporting: reporting{costly: map[vnode.ID]bool{}},
	}
}

func (s *shift) receive(f job.Frame) {
	switch {
	case f.Kind == job.KindSpace && s.proc != nil:
		s.proc.receive(f)
	case f.Kind == job.KindSpace:
		// Others may hear of our admission before we do.
		f.Payload = bytes.Clone(f.Payload)
		s.backlog = append(s.backlog, f)
	case f.Kind == job.KindWelcome && s.greeted && s.proc == nil:
		proc, err := delivery.Join(f.Body, s.worker.cfg.Limits, s.worker.env.SpaceSender(s.port))
		if err != nil {
			s.fail(fmt.Errorf("join the job's space: %w", err))
			return
		}
		s.proc = &process{Process: proc}
		for _, f := range s.backlog {
			s.proc.receive(f)
		}
		s.backlog = nil
	case f.Kind == job.KindOrder && s.proc != nil:
		var o order
		if err := json.Unmarshal(f.Payload, &o); err != nil {
			s.fail(fmt.Errorf("decode an order: %w", err))
			return
		}
		s.obey(o)
	}
}

func (s *shift) step() {
	if s.worker.layout == nil {
		return
	}
	if s.proc != nil {
		if err := s.work(); err != nil {
			s.fail(err)
			return
		}
		ended, err := s.proc.Ended()
		if ended && err == nil { // it has left
			s.worker.endShift()
			s.worker.shares.keepOnly(0)
			return
		}
		// The driver founded the space. Without it, we are on the wrong side.
		if ended || s.proc.Table().Members()[0].Port != job.DriverPort {
			s.worker.quit()
			return
		}
	}
	s.noteDemand()
	s.report()
}

func (s *shift) work() error {
	for again := true; again; {
		if s.proc.Err() != nil {
			s.proc.news(&s.worker.env)
			return nil
		}
		if s.worker.leaving {
			s.proc.BeginLeave() // so that no more cells come
		}
		if err := s.takeIn(); err != nil {
			return err
		}
		s.yieldMemory()
		if err := s.carryOut(); err != nil {
			return err
		}
		sent := s.toCells.flush(s.proc)
		sent = s.toDriver.flush(s.proc) || sent
		sent = s.courier.flush(s.proc) || sent
		news := s.proc.news(&s.worker.env)
		again = sent || news.Mail || news.Calls || news.Room
	}
	return s.check()
}

// fail ends the job.
func (s *shift) fail(err error) {
	if !s.over.Load() {
		s.worker.cfg.Logger.Warn("job failed", "error", err)
		s.worker.excuse(job.KindFailure, err)
	}
}

func (s *shift) end() {
	s.over.Store(true)
	s.abandonCopies()
	// Those that are in a task are closed when it ends.
	s.close(slices.DeleteFunc(s.cells(), func(r *resident) bool { return r.inTask }), func() {})
}

// cells returns the residents in order.
func (s *shift) cells() []*resident {
	cells := make([]*resident, 0, len(s.residents))
	for _, id := range slices.Sorted(maps.Keys(s.residents)) {
		cells = append(cells, s.residents[id])
	}
	return cells
}

// task lends held cells to run, and calls then if all is still well afterwards.
func (s *shift) task(cells []*resident, run func() error, then func()) *job.Task {
	for _, r := range cells {
		r.inTask = true
	}
	return s.worker.task(func() error {
		if s.over.Load() {
			return nil
		}
		return run()
	}, func(err error) {
		for _, r := range cells {
			r.inTask = false
		}
		switch {
		case s.over.Load():
			s.close(cells, func() {})
		case err != nil:
			s.fail(err)
		default:
			then()
			for _, r := range cells {
				s.offerToCut(r)
			}
		}
	})
}

func (s *shift) chore(cells []*resident, run func() error, then func()) {
	s.worker.chores = append(s.worker.chores, s.task(cells, run, then))
}

// close ends cells that are no longer this node's to run.
func (s *shift) close(cells []*resident, then func()) {
	if len(cells) == 0 {
		return
	}
	w := s.worker
	w.chores = append(w.chores, w.task(func() (err error) {
		for _, r := range cells {
			err = errors.Join(err, r.close())
		}
		return err
	}, func(err error) {
		switch {
		case err == nil:
			then()
		case s.over.Load():
			w.cfg.Logger.Warn("closing a cell", "error", err)
		default:
			s.fail(err)
		}
	}))
}
