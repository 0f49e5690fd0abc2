// Package cellexec is the executor of cells.
package cellexec

import (
	"encoding/json"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// The structs here travel as JSON, so the names of their fields are part of the wire
// format. A field may be added, but none renamed.

// The tags of a generation's space. Each has its own credit.
const (
	tagData    = iota // an envelope for cells
	tagOutput         // an envelope for the driver
	tagMove           // cells that move; see move.go
	tagLend           // the data of their letters
	tagLendEnd        // the giver will refer to that no more
	tagCell           // the record of a cell that is restored

	// A share travels as a header, records of cells, envelopes, and an end.
	tagShareBegin
	tagShareCell
	tagShareMail
	tagShareEnd
)

var shareTags = []int{tagShareBegin, tagShareCell, tagShareMail, tagShareEnd}

// invitation asks a node into a generation, in place of any that it is in.
type invitation struct {
	App        string
	Rows, Cols int
	// Keep is the checkpoint whose shares are still of use.
	Keep uint64
	// Bystander is set for a member that is only told of the job.
	Bystander bool `json:",omitempty"`
}

// excuse is why a worker declines or has failed.
type excuse struct {
	Error string `json:",omitempty"`
	// Memory is set if the error is ErrMemory, and Leaving if the node leaves.
	Memory, Leaving bool `json:",omitempty"`
}

// order goes from the driver to a worker.
type order struct {
	Kind orderKind
	// No comes back in a report once the order is carried out.
	No     uint64
	Bytes  int64      `json:",omitempty"`
	Cells  []vnode.ID `json:",omitempty"`
	Gifts  []gift     `json:",omitempty"`
	Shares []shareID  `json:",omitempty"`
	To     []uint64   `json:",omitempty"`
	// Keep is a checkpoint to hold on to.
	Keep   uint64 `json:",omitempty"`
	Colour uint32 `json:",omitempty"`
	// Vital says that the job has nothing but the shares that are to be copied.
	Vital bool `json:",omitempty"`
}

type orderKind string

// A worker has one of these under way at a time, and a new one replaces it.
const (
	orderReserve orderKind = "reserve" // set Bytes aside for the job
	orderCreate  orderKind = "create"  // make Cells in their first state
	orderRestore orderKind = "restore" // await Cells, and deal Gifts out of shares
	orderPost    orderKind = "post"    // send the messages in Shares
	orderGive    orderKind = "give"    // move Gifts
	orderCut     orderKind = "cut"     // save the cells in Colour, as checkpoint No, to To and with Keep here
	orderSeal    orderKind = "seal"    // no more messages will cross the cut: end the share
	orderCopy    orderKind = "copy"    // send the shares of Gifts
	orderSettle  orderKind = "settle"  // take Colour, and drop all cuts, copying and shares but Keep's
	orderRetire  orderKind = "retire"  // send all that is left to send, and leave
)

// These go beside the others.
const (
	orderHalt   orderKind = "halt"   // give no more cells
	orderPoll   orderKind = "poll"   // report when idle, for wave No
	orderReport orderKind = "report" // report now, for wave No
)

// gift is cells, a share, or cells out of a share, for one process.
type gift struct {
	To    uint64
	Cells []vnode.ID `json:",omitempty"`
	Share shareID    `json:",omitzero"`
}

// shareID names the part of a checkpoint that one worker saved.
type shareID struct{ Checkpoint, Port uint64 }

// shareHeader begins a share on its way, under the given order.
type shareHeader struct {
	shareID
	order uint64
}

func (h shareHeader) encode() (w wire.Writer) {
	w.Uint(h.Checkpoint)
	w.Uint(h.Port)
	w.Uint(h.order)
	return w
}

func readShareHeader(data []byte) (shareHeader, error) {
	r := wire.NewReader(data)
	return shareHeader{shareID{r.Uint(), r.Uint()}, r.Uint()}, r.Done()
}

// report goes from a worker to the driver. Its first accepts the invitation.
type report struct {
	standing
	Shares []holding `json:",omitempty"`
	// The rest is news since the last report. Saved has the costs as of a cut.
	Gave         []gift     `json:",omitempty"`
	Costs, Saved []cellCost `json:",omitempty"`
}

// standing is the part of a report that each repeats.
type standing struct {
	Zone    string
	Workers int
	// Patience is the time that its leave has, if it is Leaving.
	Leaving  bool
	Patience time.Duration
	// Memory is the node's budget, Capacity what the other jobs' cells leave of
	// it, Reserved what the driver has had set aside, and Spare what is unused.
	Memory, Capacity, Reserved, Spare int64
	// Done and Wave are the latest order carried out and poll answered.
	Done, Wave uint64
	counters
	// Open is the worker's balance of the cut that is under way; see cut.go.
	// Waited is how long it has waited for handlers.
	Open   int64
	Waited time.Duration
	// Dropped counts the shares that it had no room for, or was asked for in vain.
	Dropped int
}

// counters is a worker's account of its part in a generation.
type counters struct {
	tally
	// Work is what the handlers got done, and Busy the time for it; see pace.go.
	Work      float64
	Busy      time.Duration
	BytesIn   int64
	InputDone int64 // the credit of the input that has been handled
}

// tally counts messages, once for each destination: Output those for the
// driver, and the others those for cells.
type tally struct{ Sent, Handled, Queued, Output int64 }

func (t tally) plus(u tally) tally {
	return tally{t.Sent + u.Sent, t.Handled + u.Handled, t.Queued + u.Queued, t.Output + u.Output}
}

// unhandled returns the messages that were sent, less those that cells handled.
func (t tally) unhandled() int64 { return t.Sent + t.Output - t.Handled }

// holding is a whole share that a worker has.
type holding struct {
	shareID
	Bytes int64
}

type cellCost struct {
	ID vnode.ID
	// Tasks orders the reports on one cell, which may come from several nodes.
	Tasks uint64
	Bytes int64
	Work  float64
}

func encode[T invitation | order | report | excuse](v T) []byte {
	data, _ := json.Marshal(v) // only NaN or infinity could fail, and work is kept sane
	return data
}
