package detached

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/vnode/cell"
)

// conclude gives the job its outcome, or leaves it to the next attempt. unfit is why this
// host cannot drive the job, if it cannot.
func (a *attempt) conclude(report Report, unfit error) {
	if errors.Is(context.Cause(a.ctx), errFenced) || a.work.Life.Err() != nil {
		return
	}
	if unfit != nil && a.first {
		report, unfit = Report{Outcome: record.Outcome{Code: 1, Error: unfit.Error()}}, nil
	}
	batch := a.store.Batch(a.job)
	final := unfit == nil && a.isFinal(report)
	if !final || a.start.Spec.DeliversCheckpoints(report.Outcome.Code) {
		a.addCheckpoints(a.work.Life, batch)
	}
	outcome, delivery := &report.Outcome, record.Undelivered
	if final {
		if outcome.Ended = time.Now(); a.start.Spec.DeliversCheckpoints(outcome.Code) {
			outcome.Checkpoints = a.checkpoints
		}
		unfit = a.addOutput(batch, outcome)
	}
	switch {
	case unfit != nil:
		a.notef("%s cannot drive the job: %v", a.node.Name(), unfit)
		a.node.Config().Logger.Warn("cannot drive a detached job", "job", a.job, "error", unfit)
	case final:
		if a.flushOutputs(); outcome.Code != 0 {
			a.notef("phx: %s", outcome.Error)
		}
		delivery = a.deliverAtHome(outcome)
	case a.ctx.Err() == nil && a.work.Leaving.Err() == nil:
		a.notef("the driver on %s has ended: %s", a.node.Name(), outcome.Error)
	}
	a.addLog(batch)

	a.do(func() {
		if batch.Close(); a.attempts[a.job] != a {
			a.table.Sweep(a.job)
			return
		}
		delete(a.attempts, a.job)
		a.table.Exited(a.job, unfit != nil, func(r *record.Record) {
			switch a.apply(r); {
			case final && unfit == nil:
				r.Outcome, r.Delivery = outcome, delivery
			case a.canceled != nil:
				r.Outcome = canceled(*r, a.canceled)
			case report.OtherInput:
				r.Checkpoints = nil
			case a.work.Leaving.Err() != nil || unfit != nil:
				r.Attempts = 0
			}
			if a.final = r.Outcome != nil; a.final && !a.table.View(a.job).Tentative {
				a.recordEnd(*r)
			}
		})
	})
}

// isFinal reports whether the way in which the process has ended is the job's outcome.
func (a *attempt) isFinal(report Report) bool {
	switch cause := context.Cause(a.ctx); {
	case report.Outcome.Code == 0:
		return true
	case report.Outcome.Canceled: // the process takes any end that its host asks for as a cancel
		return cause == nil || errors.Is(cause, cell.ErrCanceled) && !errors.Is(cause, control.ErrStopped)
	case cause != nil || a.work.Leaving.Err() != nil: // a batch system signals the host and all its processes at once
		return false
	}
	return !report.Retry && (!report.OtherInput || a.first)
}

// deliverAtHome has the host of --on write the job's files, if it is still there.
func (a *attempt) deliverAtHome(outcome *record.Outcome) record.Delivery {
	r := a.start
	if r.Outcome = outcome; r.Spec.Home == nil || len(outcome.Files()) == 0 && r.LeftFolder.IsZero() ||
		!slices.ContainsFunc(a.node.Members(), func(m discovery.Member) bool { return m.ID == *r.Spec.Home }) {
		return record.Undelivered
	}
	if _, err := deliverMethod.Call(a.work.Life, a.node.Net().RPC(), *r.Spec.Home, r); err != nil {
		outcome.HomeError = err.Error()
		return record.Undelivered
	}
	return record.AtHome
}

// canceled returns the outcome of a job that was ended while it had no process to say so.
func canceled(r record.Record, cause error) *record.Outcome {
	o := &record.Outcome{Code: 1, Error: cause.Error(), Canceled: true, Ended: time.Now()}
	if r.Spec.DeliversCheckpoints(o.Code) {
		o.Checkpoints = r.Checkpoints
	}
	if r.Spec.CheckpointDir != "" && len(r.Checkpoints) > 0 {
		o.Error += "; run the same command with --resume to go on"
	}
	return o
}

func historyOf(r record.Record) history.Job {
	return history.Job{ID: r.Job, App: r.Spec.App, User: r.Spec.User, Priority: r.Spec.Priority, Detached: true}
}

// outcomeError is an outcome as package history wants it.
type outcomeError struct{ *record.Outcome }

func (e outcomeError) Error() string        { return e.Outcome.Error }
func (e outcomeError) Is(target error) bool { return e.Canceled && target == cell.ErrCanceled }

func (s *Server) recordEnd(r record.Record) { s.node.History().Record(endOf(r)) }

func endOf(r record.Record) history.Event {
	var err error = outcomeError{r.Outcome}
	if r.Outcome.Code == 0 {
		err = nil
	} else if r.Outcome.FailedCheck {
		err = history.CheckError{Err: err}
	}
	return historyOf(r).Ended(err)
}
