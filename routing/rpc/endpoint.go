// Package rpc is how one member asks another for something, or streams to it.
//
// A protocol declares its messages as package variables of three types, which both
// ends share:
//
//   - A [Method] is a request with one reply.
//   - A [Notice] is a message with no reply.
//   - A [Service] is a conversation of any length, with flow control.
//
// All of them are encoded in CBOR, and go through the node's [Endpoint], which
// the overlay owns. call.go has methods and notices, and stream.go has services. A
// service runs on a byte stream (conn.go), and yamux multiplexes those (session.go).
//
// The package is part of phx's runtime, and may change.
package rpc

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// Errors to be tested with [errors.Is].
var (
	// ErrGone reports that the other end has left or failed, or has closed its stream.
	ErrGone = errors.New("the member has left or failed")
	// ErrNoRoute reports that a datagram could not be sent.
	ErrNoRoute = errors.New("there is no route to the node")
	// ErrNoService reports that the node does not offer a [Service].
	ErrNoService = errors.New("the node does not offer that")
	// ErrClosed reports that this node was closed.
	ErrClosed = errors.New("the node is closed")
)

// Network carries an endpoint's messages. Its functions do not block.
type Network struct {
	// Send copies a message into the flow to a node, which delivers it exactly once
	// and in order. It reports false if the node has left or failed.
	Send func(to peer.ID, head, body []byte) bool
	// SendDatagram keeps data, and may lose it. It reports false if there is no route.
	SendDatagram func(to peer.ID, data []byte) bool
}

// Endpoint is one node's calls and streams. It is safe for concurrent use.
type Endpoint struct {
	self peer.ID
	net  Network

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	methods  map[string]*handler
	notices  map[string]func(from peer.ID, body []byte)
	services map[string]func(*Conn)
	lastCall uint64
	pending  map[uint64]pendingCall // this node's calls that await their reply
	sessions map[sessionKey]*session
}

// New returns the endpoint of the node self.
func New(self peer.ID, net Network) *Endpoint {
	e := &Endpoint{
		self: self, net: net,
		methods: map[string]*handler{}, notices: map[string]func(peer.ID, []byte){}, services: map[string]func(*Conn){},
		pending: map[uint64]pendingCall{}, sessions: map[sessionKey]*session{},
	}
	e.life, e.end = context.WithCancel(context.Background())
	closed.Handle(e, e.receiveClosure)
	return e
}

// header begins every message.
type header struct {
	kind kind
	call uint64 // pairs a reply with its request
	name string // of the method or notice
}

type kind byte

const (
	kindRequest kind = iota
	kindReply
	kindNotice
	kindFromDialler // a yamux frame of the session that the sender has dialled
	kindToDialler   // a yamux frame of the session that the receiver has dialled
)

func (h header) encode() (w wire.Writer) {
	w.Byte(byte(h.kind))
	w.Uint(h.call)
	w.Text(h.name)
	return w
}

func readHeader(r *wire.Reader) header {
	return header{kind: kind(r.Byte()), call: r.Uint(), name: r.Text()}
}

// Receive handles a message from the flow of a node. It keeps body, and does not block.
func (e *Endpoint) Receive(from peer.ID, head, body []byte) {
	r := wire.NewReader(head)
	if h := readHeader(r); r.Done() == nil {
		e.dispatch(from, h, body, false)
	}
}

// ReceiveDatagram handles a datagram. It keeps data, and does not block.
func (e *Endpoint) ReceiveDatagram(from peer.ID, data []byte) {
	r := wire.NewReader(data)
	if h := readHeader(r); r.Err() == nil && h.kind <= kindNotice {
		e.dispatch(from, h, r.Rest(), true)
	}
}

func (e *Endpoint) dispatch(from peer.ID, h header, body []byte, datagram bool) {
	switch h.kind {
	case kindRequest:
		e.receiveRequest(from, h, body, datagram)
	case kindReply:
		e.receiveReply(from, h, body)
	case kindNotice:
		e.mu.Lock()
		handle := e.notices[h.name]
		e.mu.Unlock()
		if handle != nil {
			handle(from, body)
		}
	case kindFromDialler, kindToDialler:
		e.receiveFrame(sessionKey{from, h.kind == kindToDialler}, body)
	}
}

func (e *Endpoint) send(to peer.ID, h header, body []byte, datagram bool) error {
	switch {
	case !datagram:
		if !e.net.Send(to, h.encode(), body) {
			return ErrGone
		}
	case to == e.self:
		e.dispatch(to, h, body, true)
	case !e.net.SendDatagram(to, append(h.encode(), body...)):
		return ErrNoRoute
	}
	return nil
}

// PeerGone ends the calls and streams that depend on the flow with a node. The
// overlay calls it after the last message of that flow, and before any of a new one.
func (e *Endpoint) PeerGone(id peer.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for call, p := range e.pending {
		if p.to == id && !p.datagram {
			delete(e.pending, call)
			close(p.done)
		}
	}
	for _, key := range []sessionKey{{id, false}, {id, true}} {
		if s := e.sessions[key]; s != nil {
			delete(e.sessions, key)
			s.link.disconnect()
		}
	}
}

// Close ends all calls and streams, and waits for the handlers to return.
func (e *Endpoint) Close() {
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.running.Wait()
}

// CBOR, unlike JSON, carries NaNs and strings that are not UTF-8, such as paths.
// Unlike gob, it tells a nil pointer from a pointer to zero, and a nil slice from an empty one.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Marshal returns the encoding of a message's exported fields, named by their json
// tags. It panics on a type that cannot be encoded, such as a channel or a function.
func Marshal[T any](v T) []byte { return must(encoding.Marshal(v)) }

// Unmarshal is the inverse of [Marshal]. It skips fields that v lacks.
func Unmarshal[T any](data []byte, v *T) error { return decoding.Unmarshal(data, v) }
