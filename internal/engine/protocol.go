package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/vnode"
)

// The tags of a job's space. Each has its own credit, so neither data nor
// unread output can hold up an order.
const (
	tagControl = iota // orders to a worker's Self, and reports to the driver's
	tagData           // an envelope for cells
	tagOutput         // an envelope for the driver
	tagState          // cells that move
)

// notice passes between nodes outside the job's space, where one of the two is
// not in it, or cannot rely on it any more.
type notice struct {
	Kind noticeKind
	Job  string
	// These come with an invitation: the driver's port and its address in the
	// space, and what it takes to plan the job and to check the outcome.
	Port       uint64   `json:",omitempty"`
	Driver     vnode.ID `json:",omitempty"`
	App        string   `json:",omitempty"`
	Rows, Cols int      `json:",omitempty"`
	params     []byte
	// Error comes with a failure or a refusal, and Memory if it is ErrMemory.
	Error  string `json:",omitempty"`
	Memory bool   `json:",omitempty"`
}

type noticeKind string

const (
	noticeInvite  noticeKind = "invite"
	noticeDecline noticeKind = "decline"
	noticeFailure noticeKind = "failure"
	noticeEnd     noticeKind = "end"
)

// order goes from the driver to a worker.
type order struct {
	Kind orderKind
	// No comes back in a report once the order is carried out.
	No    uint64
	Bytes int64      `json:",omitempty"`
	Cells []vnode.ID `json:",omitempty"`
	Gifts []gift     `json:",omitempty"`
}

type orderKind string

// A worker has one of the first four under way at a time.
const (
	orderReserve orderKind = "reserve" // set Bytes aside for the job
	orderPlace   orderKind = "place"   // create Cells
	orderGive    orderKind = "give"    // move Gifts
	orderRetire  orderKind = "retire"  // send all that is left to send
	orderDismiss orderKind = "dismiss" // the driver has the last report: go
	orderPoll    orderKind = "poll"    // report when idle, for wave No
	orderReport  orderKind = "report"  // report now, for wave No
)

// gift is cells for one taker.
type gift struct {
	To    vnode.ID
	Cells []vnode.ID
}

// report goes from a worker to the driver. Its first says hello.
type report struct {
	Node    peer.ID
	Name    string
	Workers int
	// Memory is the node's budget, Capacity what the other jobs leave of it,
	// and Reserved what the driver has had set aside.
	Memory, Capacity, Reserved int64
	// Done and Wave are the latest order carried out and poll answered.
	Done, Wave uint64
	counters
	// Gave and Costs are news since the last report.
	Gave  []gift     `json:",omitempty"`
	Costs []cellCost `json:",omitempty"`
}

// counters is a worker's account of its part in a job.
type counters struct {
	tally
	Work      float64
	BytesIn   int64
	InputDone int64 // the credit of the input that has been handled
}

// tally counts the messages for cells, once for each destination.
type tally struct{ Sent, Handled, Queued int64 }

type cellCost struct {
	ID vnode.ID
	// Tasks orders the reports on one cell, which may come from several nodes.
	Tasks uint64
	Bytes int64
	Work  float64
}

func sendControl[T order | report](ctx context.Context, sp *vnode.Space, to vnode.ID, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return sp.Send(ctx, to, tagControl, data)
}

func recvControl[T order | report](ctx context.Context, sp *vnode.Space) (from vnode.ID, v T, err error) {
	msg, err := sp.Recv(ctx, tagControl)
	if err != nil {
		return 0, v, err
	}
	if err := json.Unmarshal(msg.Data, &v); err != nil {
		return 0, v, fmt.Errorf("decode a control message: %w", err)
	}
	return msg.From, v, nil
}
