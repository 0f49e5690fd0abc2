// Package cell makes a program elastic without a hand-off protocol of its own.
//
// A cell is the state of one ID, with a message handler and a binary encoding,
// which [Auto] supplies.
// The runtime places a job's cells on the nodes of a cluster, runs their
// handlers, and moves them, with their queued messages, as nodes join and
// leave. Every message is handled exactly once, and those from one cell to
// another in the order sent, wherever the two are.
//
// When a node crashes, the cells go back to a checkpoint, and the work since
// then is done again. So a handler should have no effect outside its cell, and
// what a cell sends to the driver must not depend on timing, or on how the
// messages of different senders interleave.
//
// An [App] says what cells a job has. The process that runs the job is its
// driver: through a [Job], it feeds the cells their input and takes their output.
//
// In the source, cell.go has what a cell sees and job.go what a driver sees.
package cell

import (
	"context"
	"encoding"
	"math"

	"github.com/phx-grid/phx/vnode"
)

// Driver is the address of the job's driver: the destination of output, and
// the sender of input.
const Driver = vnode.Limit - 1

// MaxCells is the most cells that a job may have.
const MaxCells = 1 << 20

// App is a program written on cells. A node works on the jobs of the apps that
// it was started with.
type App struct {
	// Name identifies the app among the nodes, and in its checkpoints. The runtime
	// takes apps of one name for the same code: if the cells' encoding or messages may
	// change between your releases, put a version into the parameters.
	Name string
	// Plan lays out a job from its parameters. Every node of the job calls
	// it, and all must arrive at the same plan.
	Plan func(params []byte) (Plan, error)
	// Task is set by package task, in place of Plan. Other apps leave it nil.
	Task func(ctx context.Context, input []byte) (output []byte, err error)
}

// Plan describes the cells of one job.
type Plan struct {
	// Rows and Cols give the grid of cells. Cell (r, c) has the ID r*Cols+c.
	// The runtime keeps neighbours in the grid together.
	Rows, Cols int
	// Scatter spreads neighbouring columns over the nodes instead of keeping them
	// in runs. It suits work that sweeps across the grid, where a run of
	// columns would be finished early.
	Scatter bool
	// New returns a cell in its first state. The runtime also calls it for a
	// cell that is moved or restored, and then calls UnmarshalBinary. [Auto] makes a
	// cell of any struct that has a handler.
	New func(id vnode.ID) Cell
	// Cost tells what a cell will need before it exists, so that a job that
	// does not fit is refused before anything is allocated. If it is nil,
	// each cell has one unit of work and no size.
	Cost func(id vnode.ID) Cost
	// Overhead is the memory in bytes that each node of the job needs beside
	// its cells, for queued messages and whatever its cells share.
	Overhead int64
	// Scratch is the working memory in bytes of one running handler. A node
	// runs no more handlers at once than it has that memory for.
	Scratch int64
	// Timed balances the cells by their [Cost.Load] instead of their Work, which then only
	// measures progress. Until they report a load, they are spread evenly.
	Timed bool
	// Unit names the unit of work in progress reports, such as "FLOP".
	Unit string
}

// Cost is what a cell asks of the node that has it.
type Cost struct {
	// Bytes is the memory that the cell needs.
	Bytes int64
	// Work is what the cell has left to do, in any unit that the job's cells
	// share. It guides the balancer and measures progress.
	Work float64
	// Load is the share of one core that the cell has lately used, or 0 if that is not known.
	// It counts only if [Plan.Timed] is set.
	Load float64
}

// Cell is the state of one ID. The runtime calls one of a cell's methods at a
// time, and those of different cells in parallel.
//
// A cell may also be a [Prioritizer], a [Coster] and a [Waiter]. If it is an [io.Closer],
// it is closed once it has moved away or been dropped, or its job has ended.
type Cell interface {
	// Handle takes one message. It should not wait for anything: a cell moves
	// only between handlers. An error or a panic fails the job.
	Handle(ctx Context, msg Message) error

	// The encoding carries the cell to another node, or into a checkpoint.
	// UnmarshalBinary must copy what it keeps, and must not change its argument.
	// A field that the encoding leaves out needs the tag `cell:"scratch"`, or
	// package celltest reports it.
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// Later is the priority of a message that its cell is not ready for.
const Later = math.MaxInt

// Prioritizer is a cell that chooses among its messages. Without it, every
// message has priority 0, and equals are handled in order of arrival.
type Prioritizer interface {
	// Priority ranks the oldest waiting message of one sender; of the job's
	// messages on a node, the lowest rank is handled first. [Later] leaves
	// the message in the mailbox, and that sender's next ones behind it.
	// The runtime asks again after each of the cell's handlers. Priority must
	// be quick and must change nothing.
	Priority(msg Message) int
}

// Coster is a cell whose cost changes. The runtime asks after each handler, and
// a job's progress is the work that its Costers have got done.
type Coster interface {
	Cost() Cost
}

// Waiter is a cell that can say what it waits for, which `phx why` shows.
type Waiter interface {
	// Waiting is called between handlers, and must be quick. It returns the zero Wait if the cell waits for nothing.
	Waiting() Wait
}

// Wait is what a cell waits for.
type Wait struct {
	// Text names the cell and its call.
	Text string
	// For has the cells that have yet to make the same call, as far as this one knows.
	For []vnode.ID
}

// Message is what a cell or the driver receives.
type Message struct {
	// From and To are cells, or [Driver].
	From, To vnode.ID
	Tag      int
	// Data may be kept, but not changed: other cells may share it. It is
	// aligned at least as well as what was sent, up to 8 bytes. Small data lies in
	// a block with other messages, so keeping it may hold on to 32 times its size.
	Data []byte
}

// Context is how a handler sends, and learns that its job has ended.
// It is valid until the handler returns.
//
// Sends never block. They take effect when the handler returns. They copy data, so
// the caller may reuse it at once; [Give] saves that copy. A send to an ID that
// the job does not have fails the job.
//
// The runtime implements Context, and may add methods to it.
type Context interface {
	// The context is canceled once the handler's work is of no use: the job has ended,
	// has gone back to a checkpoint, or has lost this node. A long handler should then
	// return. What it returns, and what it has sent, is ignored.
	context.Context

	// Send sends to a cell, which may be the sender itself, or to [Driver].
	Send(to vnode.ID, tag int, data []byte)
	// Multicast is a Send to each of the cells. The bytes travel once to each
	// node, and are shared there.
	Multicast(to vnode.Set, tag int, data []byte)
}
