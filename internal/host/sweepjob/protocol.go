// Package sweepjob runs the sweeps of `phx map` as jobs of tasks. Package sweep has their
// conventions and package taskengine their scheduler, and this one joins the two.
//
//	protocol.go  what a task and its result hold
//	executor.go  a host's side: runs a task in its folder; scratch.go has those folders
//	driver.go    the driver's side: gives the tasks out
//	report.go    prints the results, and writes the returned files
//	bundle.go    the files in which a detached sweep goes into the cluster
package sweepjob

import (
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/sweep"
)

// App is the name of every sweep, and so begins its ID.
const App = "map"

// params is the same for all of a job's tasks.
type params struct {
	// InPlace runs the tasks in the node's working folder, which is the caller's.
	InPlace bool
	// Base is an archive of the files of --basefile, if there are any.
	Base *distribution.Blob
}

// input is that of a task. Its attachment is an archive of the files of --transferfile.
// A detached sweep stores inputs and outputs, so their fields' names must stay.
type input struct {
	Task sweep.Task
	// Offset and Size say where a bundle has that archive.
	Offset, Size int64 `cbor:",omitempty"`
}

// output is that of a result. Its attachment has the task's standard output, its standard
// error, and then an archive of the files of --return, if there are any.
type output struct {
	// Task has no Argv, and its Transfer only if there are Rewrites.
	Task                     sweep.Task
	Result                   sweep.Result
	StdoutBytes, StderrBytes int64     `cbor:",omitempty"`
	Rewrites                 []rewrite `cbor:",omitempty"`
}
