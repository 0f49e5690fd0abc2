package cellexec

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// The tags of a generation's space. Each has its own flow control.
const (
	tagData        = iota // an envelope for cells
	tagOutput             // an envelope for the driver
	tagNotice             // back pressure; see worker_pressure.go
	tagMigration          // cells that move; see worker_migrate.go
	tagPayload            // the data of their queued messages; see worker_payloads.go
	tagPayloadsEnd        // the sender will not refer to those payloads again
	tagCell               // the record of a cell that is restored

	// A shard travels as a header, records of cells, envelopes, and an end.
	tagShardBegin
	tagShardCell
	tagShardMessage
	tagShardEnd
)

var shardTags = []int{tagShardBegin, tagShardCell, tagShardMessage, tagShardEnd}

// The structs below travel as [rpc.Marshal] encodes them. They have no maps, whose
// order would keep the simulator from replaying a seed.

// invitation asks a node into a generation, in place of any that it is in.
type invitation struct {
	App        string
	Rows, Cols int
	// Keep is the checkpoint whose shards are still of use.
	Keep uint64
	// Observer is set for a member that is only told of the job.
	Observer bool
}

// exitError says why a worker declines, quits or has failed.
type exitError struct {
	Reason string
	// OutOfMemory is set if the reason is ErrMemory, and Leaving if the node leaves.
	OutOfMemory, Leaving bool
}

func (e exitError) Error() string { return e.Reason }

func (e exitError) Is(target error) bool { return e.OutOfMemory && target == cell.ErrMemory }

// order goes from the driver to a worker.
type order struct {
	Kind orderKind
	// No comes back in a report once the order is carried out.
	No        uint64
	Bytes     int64         `json:",omitempty"`
	Beside    int64         `json:",omitempty"`
	Cells     []vnode.ID    `json:",omitempty"`
	Transfers []transfer    `json:",omitempty"`
	Shards    []job.ShardID `json:",omitempty"`
	To        []uint64      `json:",omitempty"`
	// Keep is a checkpoint whose shards the worker keeps in memory.
	Keep   uint64 `json:",omitempty"`
	Colour uint32 `json:",omitempty"`
	// Vital says that the shards to be copied are all that is left of the job.
	Vital bool `json:",omitempty"`
	// Last says that the job ends with this cut, so no handler is to start after it.
	Last bool `json:",omitempty"`
}

type orderKind string

// A worker has one of these under way at a time, and a new one replaces it.
const (
	orderReserve orderKind = "reserve"  // set Bytes aside for the job, of which Beside are not for cells and messages
	orderCreate  orderKind = "create"   // make Cells in their first state
	orderRestore orderKind = "restore"  // wait for Cells, and send the cells of Transfers out of shards
	orderResend  orderKind = "resend"   // send the messages in Shards again
	orderMigrate orderKind = "migrate"  // move the cells of Transfers
	orderCut     orderKind = "cut"      // save the cells in Colour as checkpoint No: send the shard to To, and with Keep keep it
	orderSeal    orderKind = "seal"     // no more messages will cross the cut: complete the shard
	orderCopy    orderKind = "copy"     // send the shards of Transfers
	orderCleanUp orderKind = "clean up" // take Colour, end all cuts and copying, and drop all shards but Keep's
	orderRetire  orderKind = "retire"   // send all that is left to send, and leave
)

// These do not replace the order that is under way.
const (
	orderHalt   orderKind = "halt"   // end the migration early
	orderPoll   orderKind = "poll"   // report when idle, for wave No
	orderReport orderKind = "report" // report now, for wave No
	orderUpload orderKind = "upload" // send the shards of Transfers in the background, in place of any earlier upload
)

// transfer is what goes to one process: cells, a shard, or cells out of a shard.
type transfer struct {
	To    uint64
	Cells []vnode.ID  `json:",omitempty"`
	Shard job.ShardID `json:",omitzero"`
}

// addTransfer adds cells to the transfer for a process and a shard, which it makes if need be.
func (o *order) addTransfer(to uint64, shard job.ShardID, ids ...vnode.ID) {
	i := slices.IndexFunc(o.Transfers, func(t transfer) bool { return t.To == to && t.Shard == shard })
	if i < 0 {
		i, o.Transfers = len(o.Transfers), append(o.Transfers, transfer{To: to, Shard: shard})
	}
	o.Transfers[i].Cells = append(o.Transfers[i].Cells, ids...)
}

// shardHeader begins a shard on its way. Order is the number of the order that sent it.
type shardHeader struct {
	job.ShardID
	Order uint64
}

// report goes from a worker to the driver. Its first accepts the invitation.
type report struct {
	status
	Shards []job.ShardInfo `json:",omitempty"`
	// The rest is new since the last report. Saved has the cells' costs as of a cut.
	Moved        []transfer `json:",omitempty"`
	Costs, Saved []cellCost `json:",omitempty"`
}

// status is the part that every report has.
type status struct {
	job.Status
	traffic
}

// traffic is a worker's account of the messages in one generation.
type traffic struct {
	counts
	// InputDone is the credit of the input that has been handled.
	InputDone int64
	// InTransit is the worker's balance for the cut that is under way; see [cut].
	// Waited is how long that cut has waited for handlers.
	InTransit int64
	Waited    time.Duration
}

// counts has numbers of messages, once for each destination. Output counts those
// for the driver, and the other fields those for cells.
type counts struct{ Sent, Handled, Queued, Output int64 }

// unhandled returns the messages that were sent, less those that cells handled.
func (c counts) unhandled() int64 { return c.Sent + c.Output - c.Handled }

// cellCost travels without the names of its fields, since a report may have a great many.
type cellCost struct {
	_  struct{} `cbor:",toarray"`
	ID vnode.ID
	// Tasks orders the reports on one cell, which may come from several nodes.
	Tasks uint64
	Bytes int64
	Work  float64
	Load  float32
}

func (c cellCost) placement() placement.Cell {
	return placementCost(cell.Cost{Bytes: c.Bytes, Work: c.Work})
}
