// Package stream carries byte streams between members, over the overlay.
//
// A node offers services by name, and any member may dial one. A stream takes
// whatever path the overlay has, and outlasts changes to it. It breaks only when
// one of its two nodes leaves or is taken for dead.
package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/phx-grid/phx/internal/departed"
	"github.com/phx-grid/phx/internal/discovery"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

// Errors to be tested with [errors.Is].
var (
	// ErrNoService reports that the node does not offer the service.
	ErrNoService = errors.New("the node does not offer that")
	// ErrBroken reports that one of the stream's nodes has left or failed.
	ErrBroken = errors.New("the node has left or failed")

	errBusy = errors.New("the node has too many streams open: try again")
)

// maxStreams bounds those that a node accepts, and so their buffers.
const maxStreams = 4096

// A frame's head is its kind, whether its sender dialled, and the stream's number
// at the end that did. The overlay's flow makes frames reliable and orders them.
// The kinds go over the wire as these numbers, so a new one goes last.
const (
	frameOpen   = iota // the service's name follows
	frameAccept        // the answers to frameOpen
	frameNoService
	frameBusy
	frameData   // the bytes are the body
	frameCredit // the count of bytes that were read follows
	frameClose  // the sender neither writes nor reads any more
)

// key names a stream at one of its ends.
type key struct {
	peer    peer.ID
	number  uint64
	dialled bool // by this end
}

// Host is one node's streams. It is safe for concurrent use.
type Host struct {
	net         *overlay.Overlay
	gone        *departed.Nodes
	unsubscribe func()
	serving     sync.WaitGroup

	// A Conn may take mu under its own lock. So the Host never calls a Conn while
	// it holds mu.
	mu       sync.Mutex
	services map[string]func(context.Context, *Conn)
	conns    map[key]*Conn
	dials    uint64
	closed   bool
}

// NewHost takes the overlay's stream channel, so it must come before its Start.
func NewHost(net *overlay.Overlay, members *discovery.Membership) *Host {
	h := &Host{net: net, services: map[string]func(context.Context, *Conn){}, conns: map[key]*Conn{}}
	h.gone = departed.New(func(to peer.ID, head, body []byte) { net.Send(to, overlay.ChannelStream, head, body) }, h.lose)
	net.Handle(overlay.ChannelStream, h.receive)
	h.unsubscribe = members.Subscribe(func(m discovery.Member) {
		if m.State != discovery.Left && m.State != discovery.Failed {
			h.gone.Remove(m.ID)
			return
		}
		h.gone.Add(m.ID)
		h.lose(m.ID)
	})
	return h
}

// Handle offers a service, or with nil withdraws it. Each stream gets a goroutine
// for serve, and is closed when that returns. Its context ends with [Conn.Done].
func (h *Host) Handle(service string, serve func(ctx context.Context, c *Conn)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.services[service] = serve; serve == nil {
		delete(h.services, service)
	}
}

// Dial opens a stream to a service of a member, which may be this one. ctx bounds
// only the dial.
func (h *Host) Dial(ctx context.Context, to peer.ID, service string) (*Conn, error) {
	h.mu.Lock()
	h.dials++
	c, closed := h.add(key{to, h.dials, true}), h.closed
	h.mu.Unlock()
	if closed || h.gone.Has(to) {
		c.end(ErrBroken)
		return nil, ErrBroken
	}
	open := c.key.head(frameOpen)
	open.Text(service)
	h.gone.Send(to, open, nil)
	if err := c.awaitAnswer(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close breaks every stream, and waits for the services' goroutines.
func (h *Host) Close() {
	h.unsubscribe()
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	for _, c := range h.all() {
		c.end(ErrBroken)
	}
	h.serving.Wait()
	h.gone.Close()
}

func (h *Host) add(k key) *Conn {
	c := &Conn{host: h, key: k, credit: windowBytes}
	c.life, c.cancel = context.WithCancelCause(context.Background())
	h.conns[k] = c
	return c
}

func (h *Host) forget(k key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, k)
}

func (h *Host) all() []*Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.conns))
}

func (h *Host) lose(node peer.ID) {
	for _, c := range h.all() {
		if c.key.peer == node {
			c.end(ErrBroken)
		}
	}
}

func (k key) head(kind byte) wire.Writer {
	w := wire.Writer{kind}
	w.Bool(k.dialled)
	w.Uint(k.number)
	return w
}

// sendData takes over data, which is from package buffer.
func (h *Host) sendData(k key, data []byte) {
	if head := k.head(frameData); !h.gone.Hold(k.peer, head, data) {
		h.net.Send(k.peer, overlay.ChannelStream, head, data)
		h.net.Recycle(k.peer, data)
	}
}

func (h *Host) receive(from peer.ID, head, body []byte) {
	r := wire.NewReader(head)
	kind, k := r.Byte(), key{peer: from, dialled: !r.Bool(), number: r.Uint()}
	if kind == frameOpen {
		if service := r.Text(); r.Done() == nil && !k.dialled {
			h.accept(k, service)
		}
		return
	}
	h.mu.Lock()
	c := h.conns[k]
	h.mu.Unlock()
	if c == nil {
		return // it was closed here while the frame was on its way
	}
	if err := c.receive(kind, r, body); err != nil {
		h.gone.Send(from, k.head(frameClose), nil)
		c.end(fmt.Errorf("%w: run the same version of phx everywhere", err))
	}
}

func (h *Host) accept(k key, service string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	serve := h.services[service]
	switch {
	case serve == nil || h.closed:
		h.gone.Send(k.peer, k.head(frameNoService), nil)
	case len(h.conns) >= maxStreams:
		h.gone.Send(k.peer, k.head(frameBusy), nil)
	case h.conns[k] == nil:
		c := h.add(k)
		h.gone.Send(k.peer, k.head(frameAccept), nil)
		h.serving.Go(func() {
			defer c.Close()
			serve(c.life, c)
		})
	}
}
