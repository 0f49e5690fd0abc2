package detached

import (
	"context"
	"errors"
	"fmt"
	"time"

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
		delivery = a.deliverAtHome(a.start, outcome)
	case a.ctx.Err() == nil && a.work.Leaving.Err() == nil:
		a.notef("the driver on %s has ended: %s", a.node.Name(), outcome.Error)
	}
	givenUp := unfit != nil && a.start.Unfit >= triesPerHost*len(a.hosts())
	a.addLog(batch)

	a.do(func() {
		if batch.Close(); a.attempts[a.job] != a {
			a.table.Sweep(a.job)
			return
		}
		delete(a.attempts, a.job)
		a.table.Exited(a.job, unfit != nil, func(r *record.Record) {
			if a.apply(r); unfit != nil {
				r.Unfit = a.start.Unfit + 1
			} else {
				r.Unfit = 0
			}
			switch {
			case final && unfit == nil:
				r.Outcome, r.Delivery = outcome, delivery
			case a.canceled != nil:
				r.Outcome = canceled(*r, a.canceled)
			case givenUp:
				r.Outcome = failed(*r, fmt.Errorf("no host can drive the job: on %s, %w", a.node.Name(), unfit))
			case unfit != nil: // the job is not to blame
				r.Attempts = min(r.Attempts, a.start.Attempts)
			case report.OtherInput:
				r.Checkpoints = nil
			case a.work.Leaving.Err() != nil:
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

// canceled returns the outcome of a job that was ended while it had no process to say so.
func canceled(r record.Record, cause error) *record.Outcome {
	o := failed(r, cause)
	o.Canceled = true
	return o
}

// failed is like canceled, for a job that cannot go on.
func failed(r record.Record, cause error) *record.Outcome {
	o := &record.Outcome{Code: 1, Error: cause.Error(), Ended: time.Now()}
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
