package job

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// Frame is what a job's driver and workers send each other. Its head has the job's
// key, the kind, the receiver's and the sender's ports, and the payload.
//
// Each invitation gives its worker a port that the job has not used before. So
// the frames of an older generation, or of an evicted worker, find no receiver.
type Frame struct {
	Job           Key
	ID            string // of the job, in an invitation only
	Kind          Kind
	To            uint64
	From          ownership.Endpoint
	Payload, Body []byte
}

// Key stands for a job's ID and its driver in frames, where those would crowd a small
// message out of its cache line. A driver that takes a job over has another key, so a
// worker never mixes its frames with those of the driver before.
type Key uint64

const keyBytes = 8

// KeyOf returns the key of the job with that ID, as driven from that node.
func KeyOf(id string, driver peer.ID) Key {
	sum := sha256.Sum256(append(driver[:], id...))
	return Key(binary.LittleEndian.Uint64(sum[:]))
}

// DriverPort is the port of a job's driver.
const DriverPort = 0

// Kind says what a frame is for. The executor defines the payloads.
type Kind byte

// The kinds of frame.
const (
	KindSpace Kind = iota + 1 // a frame of package delivery, for the generation's space

	// From the driver:
	KindInvite  // asks a node into a generation; the body is the job's parameters
	KindWelcome // the body admits the worker to the space
	KindOrder
	KindEnd
	KindTerms // the job's [Terms]; one follows each invitation to work

	// To the driver:
	KindReport
	KindDecline // the worker does not take part
	KindFailure // the worker has an error that ends the job
	KindQuit    // the worker has dropped its part of the generation
)

// Read decodes a frame without copying its payload or body.
func (f *Frame) Read(from peer.ID, head, body []byte) error {
	to, i := wire.UintAt(head, keyBytes+1)
	port, i := wire.UintAt(head, i)
	if i > uint(len(head)) {
		return wire.ErrMalformed
	}
	f.Job, f.Kind, f.To, f.Payload, f.Body = Key(binary.LittleEndian.Uint64(head)), Kind(head[keyBytes]), to, head[i:], body
	if f.From.Node, f.From.Port = from, port; f.Kind != KindInvite {
		return nil
	}
	r := wire.NewReader(f.Payload)
	if f.ID = r.Text(); KeyOf(f.ID, from) != f.Job {
		r.Fail()
	}
	f.Payload = r.Rest()
	return r.Err()
}

// End returns the frame that ends a job on a worker. It is also the answer to a
// worker that was cut off when the job ended, and still talks to the driver.
func End(job Key) []byte { return appendHead(nil, job, KindEnd, DriverPort+1, DriverPort) }

func appendHead(w wire.Writer, job Key, k Kind, to, from uint64) wire.Writer {
	w.Word(uint64(job))
	w.Byte(byte(k))
	w.Uint(to)
	w.Uint(from)
	return w
}

// SendFrame sends a frame from one of this node's ports. Such frames stay in order, and overtake the space's bulk.
func (e *Env) SendFrame(from uint64, to ownership.Endpoint, k Kind, payload, body []byte) {
	head := appendHead(nil, e.key, k, to.Port, from)
	if k == KindInvite {
		head.Text(e.id)
	}
	conn := e.Dial(to.Node)
	rec := flow.Record{Order: flow.Order{Sender: uint64(e.key), First: delivery.OrderOwner, Last: delivery.OrderOwner}}
	e.encoder.Encode(&rec, conn.Address, head, payload, buffer.Slice{Bytes: body})
	conn.Outlet.Send(&rec)
}

// SpaceDialer returns the function through which the process at a port sends.
func (e *Env) SpaceDialer(port uint64) delivery.Dialer {
	return func(to ownership.Endpoint) delivery.Conn {
		conn := e.Dial(to.Node)
		conn.Address, conn.Sender = appendHead(conn.Address, e.key, KindSpace, to.Port, port), uint64(e.key)
		return conn
	}
}
