package history

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/vnode/cell"
)

// Job is what each of a job's events says about it.
type Job struct {
	ID  string `cbor:"1,keyasint"`
	App string `cbor:"2,keyasint,omitempty"`
	// User is who ran it.
	User     string `cbor:"3,keyasint,omitempty"`
	Priority int    `cbor:"4,keyasint,omitempty"`
	// Detached is set for a job that outlasts its drivers.
	Detached bool `cbor:"5,keyasint,omitempty"`
}

// User returns the name of the account that runs this process, or else its number.
func User() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// Started returns the event of the job's start.
func (j Job) Started() Event { return Event{Kind: JobStarted, Job: j} }

// TakenOver returns the event that the job has a new driver. Each takeover has an epoch of its own.
func (j Job) TakenOver(epoch uint64, cause string) Event {
	return Event{Kind: JobTakenOver, Job: j, Round: epoch, Cause: cause}
}

// Canceled returns the event that somebody has ended the job early.
func (j Job) Canceled(cause string) Event { return Event{Kind: JobCanceled, Job: j, Cause: cause} }

// CheckError is the error of a job that has run to its end, and whose result is wrong.
type CheckError struct{ Err error }

func (e CheckError) Error() string { return e.Err.Error() }

func (e CheckError) Unwrap() error { return e.Err }

// Ended returns the event of the job's end with err. The job has succeeded if that is nil,
// and was canceled if it is [cell.ErrCanceled] or a context's cancellation. A [CheckError] is a failed check.
func (j Job) Ended(err error) Event {
	switch {
	case err == nil:
		return Event{Kind: JobSucceeded, Job: j}
	case err.Error() == cell.ErrCanceled.Error():
		return j.Canceled("`phx cancel` has ended it")
	case errors.Is(err, cell.ErrCanceled):
		return j.Canceled(strings.TrimPrefix(err.Error(), cell.ErrCanceled.Error()+": "))
	case errors.Is(err, context.Canceled):
		return j.Canceled("its program has called it off")
	}
	_, failedCheck := errors.AsType[CheckError](err)
	return Event{Kind: JobFailed, Job: j, Cause: err.Error(), FailedCheck: failedCheck}
}

// JobSummary is what the history knows of one job.
type JobSummary struct {
	Job
	// Driver is the name of its latest driver.
	Driver string
	// Began is zero if the start is no longer in the history.
	Began time.Time
	// End is nil until the job has ended.
	End *Dated
}

// State returns the job's outcome, or else that it is running. Only its driver knows better.
func (j JobSummary) State() string {
	switch {
	case j.End == nil:
		return inspect.Running
	case j.End.Kind == JobSucceeded:
		return inspect.Succeeded
	case j.End.Kind == JobCanceled:
		return inspect.Canceled
	}
	return inspect.Failed
}

// Jobs sums up the jobs of events that are in order of time. The jobs are in order of their first event.
func Jobs(events []Dated) (jobs []JobSummary) {
	index, epochs := map[string]int{}, map[string]uint64{}
	for _, e := range events {
		if !e.Kind.ofJob() {
			continue
		}
		i, known := index[e.Job.ID]
		if !known {
			i, index[e.Job.ID] = len(jobs), len(jobs)
			jobs = append(jobs, JobSummary{Job: e.Job, Driver: e.Name})
		}
		switch j := &jobs[i]; {
		case e.Kind == JobStarted:
			j.Began = e.Time
		case e.Kind.EndsJob():
			j.End, j.Driver = &e, e.Name
		case j.End == nil && e.Round >= epochs[j.ID]:
			j.Driver, epochs[j.ID] = e.Name, e.Round
		}
	}
	return jobs
}

// sortByTime puts events in order of time, and equal ones in an order that all nodes agree on.
func sortByTime(events []Dated) {
	slices.SortFunc(events, func(a, b Dated) int {
		return cmp.Or(
			cmp.Compare(a.Time.UnixMicro(), b.Time.UnixMicro()), cmp.Compare(a.Job.ID, b.Job.ID),
			a.Node.Compare(b.Node), cmp.Compare(a.Round, b.Round), cmp.Compare(a.Kind, b.Kind),
		)
	})
}
