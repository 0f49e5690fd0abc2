package cell

import "iter"

// Tasks is the driver's part in a job of independent tasks, as bytes. Programs use package
// task, which fills it in and documents the guarantees.
type Tasks struct {
	// Inputs has the argument for each call of [App.Task]. An error ends the job, after the tasks before it.
	Inputs iter.Seq2[[]byte, error]
	// Output takes what each call has returned, on the goroutine of Run. An error of its own ends the job.
	Output  func(index int64, output []byte, err error) error
	Ordered bool
	// These are as in package task's Options.
	Total, Memory int64
	CPUs          int
}
