// Package task calls a function once for each of many inputs, on whichever nodes there are.
//
// Each call is a task. A task that has finished stays finished, and its result appears once.
// A node that is lost costs only the tasks that it was running, which start again elsewhere.
// So a task may have effects and need not be deterministic, but it must be safe to start twice.
//
// Inputs are read only a little ahead of the results, so there may be any number of them.
package task

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/internal/state"
)

// Func is a function whose calls can run on other nodes.
type Func[In, Out any] struct {
	name string
	call func(context.Context, In) (Out, error)
	in   state.Value[In]
	out  state.Value[Out]
}

// New returns a function under a name that is the same on all nodes. The context of a call
// ends once its result is of no use. A panic counts as an error.
//
// Inputs and outputs are encoded as by [cell.Auto]: with their unexported fields, and slices up
// to their capacity. Each may take 256 MiB. New panics if a type cannot be encoded, such as a
// func, a channel or an interface.
func New[In, Out any](name string, call func(ctx context.Context, input In) (Out, error)) *Func[In, Out] {
	in, errIn := state.ValueOf[In]()
	out, errOut := state.ValueOf[Out]()
	if err := errors.Join(errIn, errOut); err != nil {
		panic(fmt.Sprintf("task.New(%q): %v", name, err))
	}
	return &Func[In, Out]{name, call, in, out}
}

// App returns what a node must have among its Apps to work on the function's tasks.
func (f *Func[In, Out]) App() cell.App {
	return cell.App{Name: f.name, Task: func(ctx context.Context, data []byte) ([]byte, error) {
		input, err := f.in.Decode(data)
		if err != nil {
			return nil, err
		}
		output, err := f.call(ctx, input)
		if err != nil {
			return nil, err
		}
		return f.out.Encode(output)
	}}
}

// Options are the choices of one [Func.Map]. The zero value has the defaults.
type Options struct {
	// Unordered yields each result as soon as it is there, and not in the order of the inputs.
	Unordered bool
	// CPUs is how many of its node's workers each task takes, and Memory how many bytes.
	// The defaults are 1 and 0.
	CPUs   int
	Memory int64
	// Total is the number of inputs, if it is known. It serves only to show progress.
	Total int
	// These are the options of any job. NoBalance, NoGang and CheckpointEvery are ignored.
	// With a CheckpointDir, every result is saved there. Resume yields the saved results again
	// without running their tasks. The inputs must then be the same, in the same order.
	cell.Options
}

// Error is the failure of one task.
type Error struct {
	// Index is the position of its input, from 0. The error's text counts from 1.
	Index int
	// Err has the text of what the function returned. It is a [cell.ErrNodeLost] if the task
	// was given up because it seems to kill its nodes.
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("task %d: %v", e.Index+1, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// errBreak ends a job whose results are no longer wanted.
var errBreak = fmt.Errorf("the loop over the results has ended: %w", context.Canceled)

// Map runs a task for each input, and yields their results. Each loop over it is a job that
// this node drives, and leaving the loop ends that job.
//
// A task that fails yields an [*Error], and the loop may go on. Any other error is the
// job's, and comes last.
//
// inputs runs on a goroutine of its own. If it is waiting when the job ends, it is stopped at its next yield.
func (f *Func[In, Out]) Map(ctx context.Context, cluster cell.Cluster, inputs iter.Seq[In], opts Options) iter.Seq2[Out, error] {
	encoded := func(yield func([]byte, error) bool) {
		for input := range inputs {
			if !yield(f.in.Encode(input)) {
				return
			}
		}
	}
	return func(yield func(Out, error) bool) {
		var zero Out
		_, err := cluster.Run(ctx, cell.Spec{App: f.App(), Options: opts.Options, Tasks: &cell.Tasks{
			Inputs: encoded, Total: int64(opts.Total), CPUs: opts.CPUs, Memory: opts.Memory, Ordered: !opts.Unordered,
			Output: func(index int64, data []byte, err error) error {
				output := zero
				if err != nil {
					err = &Error{int(index), err}
				} else if output, err = f.out.Decode(data); err != nil {
					return err
				}
				if !yield(output, err) {
					return errBreak
				}
				return nil
			},
		}})
		if err != nil && !errors.Is(err, errBreak) {
			yield(zero, err)
		}
	}
}
