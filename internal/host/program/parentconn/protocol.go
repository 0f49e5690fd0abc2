// Package parentconn is the connection between phx and a program that it has started.
// phx tells the program what node to be and when to stop, and the program reports
// back. When the connection closes, the program knows that phx has died.
//
// conn.go sets the connection up. The two ends agree on the messages in protocol.go,
// and on the layout of the checkpoint folder in folder.go.
package parentconn

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

// Setup is phx's answer to a program's greeting.
type Setup struct {
	Job string
	// First is set for one process of the job.
	First bool
	// Options are the defaults for the jobs on cells that the process drives. Their Where
	// is ignored, as it has chosen the job's members already.
	Options cell.Options
	// SharesHost has the process ask its parent for cores and memory. Otherwise the parent
	// runs nothing else, and the process has them to itself.
	SharesHost bool
	// Node is the node that the process is to be, which logs at LogLevel.
	Node     node.Config
	LogLevel slog.Level
}

// Order goes from phx to the program, and tells one thing.
type Order struct {
	// Begin lets the first process start its work. It has the IDs of the nodes that the job starts with.
	Begin []string
	// Leave is the time in which to hand over and exit, while the job goes on.
	Leave *time.Duration
	// SaveParked asks the first process to save its parked jobs that have no folder, since
	// phx was told to stop. It answers with [Report.Saved].
	SaveParked bool
	// End says that the job is over.
	End bool
	// Suspend goes with End if phx was told to stop. Jobs on cells first write a last checkpoint.
	Suspend bool
	// Grants come from the host's arbiter.
	Grants []arbiter.Grant `json:",omitempty"`
}

// Report goes from the program to phx, and tells one thing.
type Report struct {
	Joined   string         // the process is the member of that ID
	Held     *int64         // a leave would have to hand over so many bytes
	Progress *cell.Progress // of a job on cells
	Summary  *cell.Report   // of one that has ended
	// Requests are for the host's arbiter.
	Requests []arbiter.Request `json:",omitempty"`
	Saved    *Saved            // answers SaveParked, or follows a signal to the process itself
	// Returned says that the process's work is over, with a Failure or without.
	Returned bool
	Failure  *Failure
}

// Saved is the outcome of [Order.SaveParked].
type Saved struct {
	// Dir has the checkpoints, if any job was parked.
	Dir string
	// Failure is set if a job could not be saved. The program then goes on.
	Failure *Failure
}

// Failure is an error that has left its process.
type Failure struct {
	Text string
	// Causes are the texts of the errors of package cell that it wraps.
	Causes []string
}

// FailureOf returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Text: err.Error()}
	for _, cause := range []error{cell.ErrCanceled, cell.ErrMemory, cell.ErrNodeLost, cell.ErrResume} {
		if errors.Is(err, cause) {
			f.Causes = append(f.Causes, cause.Error())
		}
	}
	return f
}

// Err is the inverse of [FailureOf].
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	return failureError(*f)
}

type failureError Failure

func (e failureError) Error() string { return e.Text }

func (e failureError) Is(target error) bool { return slices.Contains(e.Causes, target.Error()) }
