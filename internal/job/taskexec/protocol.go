// Package taskexec schedules independent tasks, for `phx map` and package vnode/task. It
// has state machines with no goroutine, clock or socket, and package taskengine runs them.
//
// The [Driver] gives each task to one [Worker]. The worker keeps the result until the driver
// has saved it, so a task is run again only if its worker is lost before that. The workers of
// a detached job also outlast their driver: they run on, and tell the next what they have.
//
//	protocol.go       the messages
//	driver.go         the driver's tasks, from Submit to Saved
//	driver_assign.go  which worker gets which task
//	driver_workers.go its workers, and the tasks that seem to kill them
//	driver_inspect.go what `phx status` shows of them
//	worker.go         a worker's tasks, and their cores and memory
//	worker_session.go its driver, and the change to another
package taskexec

import (
	"bytes"
	"io"
	"time"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/job"
)

// Task is one piece of work. Its input means nothing to the scheduler.
type Task struct {
	_ struct{} `cbor:",toarray"`
	// Seq counts the job's tasks from 0.
	Seq   int64
	Input []byte
}

// Result is how a task has ended. Journals store it, so its keys must stay.
type Result struct {
	Seq    int64  `cbor:"1,keyasint"`
	Output []byte `cbor:"2,keyasint,omitempty"`
	// Failed counts the task as a failure. What that means is in Output.
	Failed bool          `cbor:"3,keyasint,omitempty"`
	Took   time.Duration `cbor:"4,keyasint,omitempty"`
	// Crashes names the hosts that died under the task, if the driver has given it up for that.
	// Output is then the task's input.
	Crashes    []string   `cbor:"5,keyasint,omitempty"`
	Attachment Attachment `cbor:"6,keyasint,omitzero"`
	// InputSum is the CRC-32 of the task's input, which the driver fills in.
	InputSum uint32 `cbor:"7,keyasint,omitempty"`
}

// Attachment is a part of a result that may be larger than memory. A short one is in Bytes.
// A long one is in File, and travels apart from its result.
type Attachment struct {
	Size  int64           `cbor:"1,keyasint"`
	Bytes []byte          `cbor:"2,keyasint,omitempty"`
	File  *tempfile.Spool `cbor:"-"`
}

// Attach returns an attachment that owns s.
func Attach(s *tempfile.Spool) Attachment {
	if contents, inMemory := s.Bytes(); inMemory {
		return Attachment{Size: s.Size(), Bytes: contents}
	}
	return Attachment{Size: s.Size(), File: s}
}

// Missing reports whether the contents have yet to be fetched.
func (a Attachment) Missing() bool { return a.File == nil && a.Size != int64(len(a.Bytes)) }

// Reader returns a reader of the contents.
func (a Attachment) Reader() io.Reader { return a.Section(0, a.Size) }

// Section is Reader for a part of the contents.
func (a Attachment) Section(offset, length int64) io.Reader {
	if a.File != nil {
		return a.File.Section(offset, length)
	}
	return bytes.NewReader(a.Bytes[offset:][:length])
}

// Close frees the file.
func (a Attachment) Close() {
	if a.File != nil {
		a.File.Close()
	}
}

// Size returns the bytes that the result holds, in memory or on disk.
func (r Result) Size() int64 { return int64(len(r.Output)) + r.Attachment.Size }

// Order goes from the driver to a worker. Orders arrive in order, or else both ends are told of a loss.
type Order struct {
	Job string
	// Session is the number of the invitation that began it.
	Session uint64
	Invite  *Invitation `cbor:",omitempty"`
	Terms   *job.Terms  `cbor:",omitempty"`
	// Saved has tasks whose results the worker need no longer keep.
	Saved []int64 `cbor:",omitempty"`
	// Recall asks for the tasks that have not started, before those of this order.
	Recall bool   `cbor:",omitempty"`
	Tasks  []Task `cbor:",omitempty"`
	// Probe asks for a report with the same number.
	Probe uint64 `cbor:",omitempty"`
	End   bool   `cbor:",omitempty"`
}

// Invitation tells a member of a job.
type Invitation struct {
	App    string
	Params []byte
	Needs  Needs
	// Observer is set for a member that is only to list the job.
	Observer bool
	// Detached is set if another driver takes the job over when this one goes.
	Detached bool
}

// Needs is what each task takes of its host.
type Needs struct {
	// CPUs is at least 1.
	CPUs   int
	Memory int64
	// PerHost, unless it is zero, lowers the number of tasks that a host runs at once.
	PerHost Share
}

// Share is a number that goes by a host's cores: Percent of them, plus Count.
type Share struct{ Percent, Count int }

// Report goes from a worker to the driver.
type Report struct {
	Job     string
	Session uint64
	// Slots is how many tasks the worker can run at once. It is in the answer to an invitation.
	Slots int `cbor:",omitempty"`
	// Started has tasks that have begun. The answer to an invitation has all that the worker has.
	Started  []int64  `cbor:",omitempty"`
	Results  []Result `cbor:",omitempty"`
	Returned []int64  `cbor:",omitempty"`
	Probe    uint64   `cbor:",omitempty"`

	// These are in every report. Waiting completes "waiting for", if no task can start.
	// A worker that is Leaving, or has a Refusal, takes no more tasks.
	Waiting string `cbor:",omitempty"`
	Leaving bool   `cbor:",omitempty"`
	Refusal string `cbor:",omitempty"`
	// Quit ends the session. The worker's tasks are free again, and are not to blame.
	Quit bool `cbor:",omitempty"`
}
