// Package parentconn is the connection between phx and a program that it has started.
// phx tells the program what node to be and when to stop, and the program reports
// back. When the connection closes, the program knows that phx has died.
//
// conn.go sets the connection up. protocol.go has what the two ends agree on: the
// messages, and the names of checkpoint folders.
package parentconn

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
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
	// Node is the node that the process is to be, which logs at LogLevel.
	Node     node.Config
	LogLevel slog.Level
}

// Order goes from phx to the program.
type Order struct {
	Kind OrderKind
	// Members, of a Begin, are the IDs of the nodes that the job starts with.
	Members []string
	// Within, of a Leave, is the time for it.
	Within time.Duration
}

// OrderKind says what an [Order] asks for.
type OrderKind int

// The orders.
const (
	Begin OrderKind = iota + 1 // the first process may start its work
	Leave                      // hand over and exit, while the job goes on
	End                        // the job is over
)

// Report goes from the program to phx. Its kind says which other field it has.
type Report struct {
	Kind     ReportKind
	Member   string
	Bytes    int64
	Progress cell.Progress
	Summary  cell.Report
	Failure  *Failure
}

// ReportKind says what a [Report] tells.
type ReportKind int

// The reports.
const (
	Joined     ReportKind = iota + 1 // the process is the Member of that ID
	Held                             // a leave would have to hand over so many Bytes
	Progressed                       // the Progress of a job on cells
	JobEnded                         // one has ended, with this Summary
	Returned                         // the process's work is over, with a Failure or without
)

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

const laterPrefix = "job-"

// LaterFolder returns where a program's nth job on cells keeps its checkpoints, if the
// first has dir. A resumed program runs its finished jobs again, and they must not
// come upon the checkpoints of the one that was cut short.
func LaterFolder(dir string, nth int64) string {
	return filepath.Join(dir, fmt.Sprint(laterPrefix, nth))
}

// Unfinished reports whether dir has checkpoints, of a first job or a later one.
func Unfinished(dir string) bool {
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed has none to resume
	return checkpoint.Exists(dir) || slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), laterPrefix) && checkpoint.Exists(filepath.Join(dir, e.Name()))
	})
}
