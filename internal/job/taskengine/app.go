package taskengine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxTaskBytes is the most that a task's input or output may take when it is encoded.
const maxTaskBytes = 256 << 20

// AppOf adapts a [cell.App] that has a Task.
func AppOf(app cell.App) App {
	return App{Name: app.Name, Open: func([]byte) (Executor, error) { return function(app.Task), nil }}
}

// function is the executor of such an app. The output of a task that has failed is its error's text.
type function func(ctx context.Context, input []byte) ([]byte, error)

func (f function) Run(ctx context.Context, call Call) (r taskexec.Result, _ error) {
	err := job.Protect(func() (err error) {
		r.Output, err = f(ctx, call.Input)
		return err
	})
	if err == nil && len(r.Output) > maxTaskBytes {
		err = tooLong("output", r.Output)
	}
	if err != nil {
		r.Output, r.Failed = []byte(err.Error()), true
	}
	return r, nil
}

func (function) Close() {}

func tooLong(what string, data []byte) error {
	return fmt.Errorf("its %s has %d bytes, and the limit is %d", what, len(data), maxTaskBytes)
}

// RunApp is Run for a [cell.Spec] that has Tasks.
func (e *Engine) RunApp(ctx context.Context, spec cell.Spec, options engine.RunOptions) (cell.Report, error) {
	tasks := spec.Tasks
	switch {
	case spec.App.Task == nil || tasks.Inputs == nil || tasks.Output == nil:
		return cell.Report{}, errors.New("a job of tasks needs an App with a Task, and Inputs and Output")
	case tasks.CPUs < 0 || tasks.Memory < 0 || tasks.Total < 0:
		return cell.Report{}, errors.New("a job's CPUs, Memory and Total cannot be negative")
	}
	return e.Run(ctx, Spec{
		ID: options.ID, KeepFinished: options.KeepFinished, App: AppOf(spec.App), Options: spec.Options,
		Needs: taskexec.Needs{CPUs: tasks.CPUs, Memory: tasks.Memory}, Total: tasks.Total, Ordered: tasks.Ordered,
		Inputs: func(yield func([]byte, error) bool) {
			count := 0
			for input, err := range tasks.Inputs {
				if count++; err == nil && len(input) > maxTaskBytes {
					err = fmt.Errorf("task %d: %w", count, tooLong("input", input))
				}
				if !yield(input, err) {
					return
				}
			}
		},
		Output: func(r taskexec.Result) error {
			switch {
			case r.Crashes != nil:
				return tasks.Output(r.Seq, nil, fmt.Errorf("%w: %s", cell.ErrNodeLost, WhyGivenUp(r)))
			case r.Failed:
				return tasks.Output(r.Seq, nil, errors.New(string(r.Output)))
			}
			return tasks.Output(r.Seq, r.Output, nil)
		},
	})
}

// WhyGivenUp explains a result that has Crashes.
func WhyGivenUp(r taskexec.Result) string {
	return fmt.Sprintf("it is given up, since %d nodes have died while they had it: %s", len(r.Crashes), strings.Join(r.Crashes, ", "))
}
