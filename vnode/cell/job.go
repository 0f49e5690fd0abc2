package cell

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/phx-grid/phx/vnode"
)

// Errors that a job may end with, to be tested with [errors.Is].
var (
	// ErrMemory reports that the job does not fit into its nodes' memory.
	ErrMemory = errors.New("not enough memory")
	// ErrCanceled reports that somebody canceled the job from outside.
	ErrCanceled = errors.New("job canceled")
	// ErrNodeLost reports that the job could not recover from the loss of a node.
	ErrNodeLost = errors.New("node lost")
	// ErrResume reports that the checkpoint to resume is of another job or input.
	ErrResume = errors.New("cannot resume")
)

// Cluster runs jobs. A phoenix.Node is one.
type Cluster interface {
	// Run places the job's cells, calls spec.Drive, and ends the job on every
	// node when Drive returns, a cell fails or ctx ends. The caller becomes
	// the job's driver. A cell's error arrives as text. If the job fails
	// before Drive returns, that is the error, whatever Drive returns.
	Run(ctx context.Context, spec Spec) (Report, error)
}

// Spec is a job to run.
type Spec struct {
	App App
	// Params goes to App.Plan on every node.
	Params []byte
	// AcceptParams, if set, is shown the Params of a checkpoint before it is resumed.
	// If it returns true, the job runs with those. So an app can resume the
	// checkpoints of its earlier formats.
	AcceptParams func(stored []byte) bool
	// Drive is the driver's part. Its context ends when the job fails. An
	// error or a panic fails the job.
	Drive func(ctx context.Context, job Job) error
	// Tasks is set by package task, in place of Drive. Other jobs leave it nil.
	Tasks *Tasks
	Options
}

// Never is the [Options.CheckpointEvery] of a job that recovers by starting over.
const Never time.Duration = -1

// Options are the choices that belong to the user of an app.
type Options struct {
	// MinNodes is the number of nodes with workers to wait for before the job
	// starts. The job always waits for one.
	MinNodes int
	// Where keeps the job to the nodes that have all of these labels. If none
	// has, it waits for one to join.
	Where map[string]string
	// NoBalance moves no cells but those of nodes that leave.
	NoBalance bool
	// Priority says which of the jobs on a node gets its cores, and leaves the queue
	// first: the higher one. Equal ones take turns.
	Priority int
	// NoGang has the job take its turns on each node by itself. Otherwise all its nodes
	// run it in the same time slices, so that none waits for one that runs another job.
	NoGang bool
	// CheckpointEvery is the time from the end of one checkpoint to the start of
	// the next, or [Never]. By default it follows their cost, to keep that
	// under 4% of the run.
	CheckpointEvery time.Duration
	// CheckpointDir is a folder on the driver's machine that gets the checkpoints
	// too. They are removed when the job succeeds. Without Resume, a folder that
	// has checkpoints is refused.
	CheckpointDir string
	// Resume continues from the newest whole checkpoint in CheckpointDir, if there
	// is one. Drive runs from its beginning, and must send the same input in the
	// same order, or the job fails with [ErrResume]. That input goes nowhere, and
	// Recv returns the output of the earlier run before any new.
	Resume bool
	// OnProgress is called several times a second, one call at a time.
	OnProgress func(Progress) `json:"-"`
}

// Job is the driver's side of a running job. It is safe for concurrent use.
//
// Input and output are both bounded: Send blocks while the cells have too much
// input unhandled, and handlers pause while too much output is unread. So a
// driver that streams in both directions needs a goroutine for each.
//
// The runtime implements Job, and may add methods to it.
type Job interface {
	// Send sends input to a cell. data may be reused on return.
	Send(ctx context.Context, to vnode.ID, tag int, data []byte) error
	// SendFrom is a Send of data that was read from source at offset. The runtime
	// keeps other input for a recovery, on disk if there is much. This it reads
	// again, at any time until Run returns, and the job fails if it has changed.
	SendFrom(ctx context.Context, to vnode.ID, tag int, data []byte, source io.ReaderAt, offset int64) error
	// Multicast is a Send to each of the cells.
	Multicast(ctx context.Context, to vnode.Set, tag int, data []byte) error
	// Recv returns the next message that a cell sent to [Driver].
	Recv(ctx context.Context) (Message, error)
	// Quiet waits until no handler runs and no message is on its way to a
	// cell. It is an error if messages are then still put off as [Later].
	Quiet(ctx context.Context) error
	// Elapsed returns how long Drive has been running. In a job that was resumed
	// it goes by the earlier runs' time, so it suits measuring a rate.
	Elapsed() time.Duration
}

// Progress is a view of a running job.
type Progress struct {
	// Job is the job's ID in the cluster.
	Job string
	// Waiting says what the job is waiting for, if it is.
	Waiting string
	// Done and Total are work, in Unit.
	Done, Total float64
	Unit        string
	// Checkpoints, Unsaved and Recoveries are as in [Report], so far.
	Checkpoints, Unsaved, Recoveries int
	// Nodes lists every node that has worked on the job, in order of arrival.
	Nodes []NodeReport
}

// Report is the account of a job that has ended.
type Report struct {
	// Job is the job's ID in the cluster.
	Job string
	// Elapsed is the time that Drive took.
	Elapsed time.Duration
	// Moves counts the times that a cell changed nodes.
	Moves int
	// Checkpoints counts those that were completed, and Recoveries the times
	// that the job went back because it had lost a node. With a CheckpointDir,
	// a checkpoint counts once it is there.
	Checkpoints, Recoveries int
	// Unsaved counts the checkpoints that could not be written to the CheckpointDir,
	// as when its disk is full.
	Unsaved int
	// Resumed is set if the job went on from an earlier run's checkpoint.
	Resumed bool
	// Nodes lists every node that worked on the job, in order of arrival.
	Nodes []NodeReport
}

// NodeReport is one node's part in a job.
type NodeReport struct {
	Name string
	// Leaving is set once the node has begun to leave, and Left once it has
	// handed over all its cells.
	Leaving, Left bool
	// Failed is set if the node crashed, was cut off or ran out of time to leave,
	// and has not come back.
	Failed bool
	// Cells is the number of cells that the node has.
	Cells int
	// Tasks counts the handlers that it ran, and Work what they got done.
	Tasks int64
	Work  float64
	// BytesIn counts the messages and cells that it received from others.
	BytesIn int64
}
