package inspect

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Job is a running job, as its driver sees it. For a program, it is the current
// job on cells, if there is one, under the program's ID and name.
type Job struct {
	ID  string `json:"id"`
	App string `json:"app"`
	// Driver is a node's ID.
	Driver  string `json:"driver"`
	Program bool   `json:"program,omitempty"`
	// State is [Queued], [Running] or [Paused].
	State string `json:"state"`
	// Priority says which job gets a host's cores: the higher one.
	Priority int `json:"priority"`
	// Waiting completes "waiting for", if the driver knows that the job is.
	// [Explain] looks further.
	Waiting string `json:"waiting,omitempty"`
	// Stuck is set if the driver's lock could not be taken in time. The figures are
	// then those of an earlier snapshot, if any.
	Stuck bool `json:"stuck,omitempty"`

	// AgeSeconds is the time since the job was given to its driver.
	AgeSeconds float64 `json:"age_s"`
	// StillSeconds is the time since the driver last heard of a handler that ended.
	StillSeconds float64 `json:"still_s"`
	// Done and Total are work, in Unit. Done goes back in a recovery.
	Done  float64 `json:"done"`
	Total float64 `json:"total"`
	Unit  string  `json:"unit"`

	// Tasks is nil unless it is a job of tasks.
	Tasks *TaskCounts `json:"tasks,omitempty"`

	Moves       int `json:"moves"`
	Checkpoints int `json:"checkpoints"`
	Recoveries  int `json:"recoveries"`
	// Nodes lists every node that has worked on the job, in order of arrival.
	Nodes []JobNode `json:"nodes"`
	// Events has the latest [MaxEvents], the oldest first.
	Events []Event `json:"events"`
	// Grid is nil unless it was asked for, and the job has cells.
	Grid *Grid `json:"grid,omitempty"`

	// Doing is the step that the driver is leading, such as "moving cells", if
	// any. Awaited is the nodes that have yet to do their part in it.
	Doing   string   `json:"doing,omitempty"`
	Awaited []string `json:"awaited,omitempty"`
	// DiskSeconds is for how long a checkpoint has been waiting for the disk, if it is.
	DiskSeconds float64 `json:"disk_s,omitempty"`
	// Calls are those that Drive is blocked in.
	Calls []Call `json:"calls,omitempty"`
	// UnreadBytes is output that waits for Drive's Recv. For [Query.Job], Unread sums
	// up the part of it that makes the cells pause.
	UnreadBytes int64  `json:"unread_bytes"`
	Unread      []Mail `json:"unread,omitempty"`
}

// TaskCounts says how many of a job's tasks are in each state. Where the total is not known, Waiting
// counts those that have been read. `phx status --json` prints it, so its fields must stay.
type TaskCounts struct {
	Waiting int64 `json:"waiting"`
	Running int64 `json:"running"`
	Done    int64 `json:"done"`
	Failed  int64 `json:"failed"`
}

func (c TaskCounts) String() string {
	return fmt.Sprintf("%d waiting, %d running, %d done, %d failed", c.Waiting, c.Running, c.Done, c.Failed)
}

// The values of [Job.State].
const (
	Queued  = "queued" // it has no room on its hosts yet, and [Job.Waiting] says what is missing
	Running = "running"
	Paused  = "paused" // by `phx pause`
)

// The states of a job that has ended, which only the history knows of.
const (
	Succeeded = "succeeded"
	Failed    = "failed"
	Canceled  = "canceled"
)

const (
	// SilentDriver is the [Job.Waiting] of a job whose driver does not answer.
	SilentDriver = "an answer from its driver"
	// AwayDriver is that once the driver has been out of reach for some seconds.
	AwayDriver = "its driver, which is away"
	// ForResume is that of a job that is paused.
	ForResume = "`phx resume`"
	// ForTakeover is that of a detached job that has lost its driver.
	ForTakeover = "a host to take it over"
)

// Present returns the nodes that work on the job now.
func (j Job) Present() []JobNode {
	return slices.DeleteFunc(slices.Clone(j.Nodes), JobNode.Gone)
}

// HasCells is false for a program between its jobs on cells, or without any, and for
// a job whose driver is silent. Those have no figures but perhaps their age.
func (j Job) HasCells() bool { return j.StillSeconds > 0 || len(j.Nodes) > 0 }

// JobNode is one node's part in a [Job].
type JobNode struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// State is working, leaving, left or failed.
	State string `json:"state"`
	Cells int    `json:"cells"`
	// Tasks counts the handlers that it ran, and Work what they got done.
	Tasks int64   `json:"tasks"`
	Work  float64 `json:"work"`
}

// Gone reports whether the node has left the job or failed.
func (n JobNode) Gone() bool { return n.State == "left" || n.State == "failed" }

// MaxEvents bounds the events that a job keeps.
const MaxEvents = 1024

// Event is a moment in a job's life.
type Event struct {
	// Seconds is the job's age at the time.
	Seconds float64   `json:"at_s"`
	Kind    EventKind `json:"kind"`
	// Node is a name, for the kinds that are about a node.
	Node string `json:"node,omitempty"`
}

// EventKind is what happened in an [Event].
type EventKind string

// The kinds of event.
const (
	Joined       EventKind = "join"
	Left         EventKind = "leave"
	Crashed      EventKind = "crash"
	Checkpointed EventKind = "checkpoint"
	Recovered    EventKind = "recovery" // the job has gone back to a checkpoint
)

// Grid says which node holds each cell.
type Grid struct {
	Rows int `json:"rows"`
	Cols int `json:"cols"`
	// Packed is the holders as little-endian numbers, compressed by zlib.
	Packed []byte `json:"packed"`
}

// NewGrid takes a number for each cell, row by row: 0 if it is nowhere, and otherwise
// one more than its node's index in [Job.Nodes].
func NewGrid(rows, cols int, holders []uint16) *Grid {
	var packed bytes.Buffer
	w, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed) // the level is valid,
	_ = binary.Write(w, binary.LittleEndian, holders)    // and a Buffer does not fail
	_ = w.Close()
	return &Grid{rows, cols, packed.Bytes()}
}

// Finite replaces what JSON cannot carry by 0. Work is whatever an app says it is.
func Finite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}
