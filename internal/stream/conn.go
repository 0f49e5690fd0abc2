package stream

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/phx-grid/phx/internal/buffer"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/internal/wire"
)

const (
	// windowBytes is how far a writer may be ahead of its reader: 40 MB/s across
	// a round trip of 100 ms.
	windowBytes = 4 << 20
	// frameBytes is the most data in a frame, and so what a reader may wait for.
	frameBytes = 64 << 10
	// frameCost is what a frame takes of the window beyond its data, so that
	// tiny writes are bounded in memory too.
	frameCost = 64
)

// Conn is one end of a stream. It is safe for concurrent use.
type Conn struct {
	host *Host
	key  key
	// life ends when no more frames can pass, and its cause is what Write returns.
	life   context.Context
	cancel context.CancelCauseFunc

	writing sync.Mutex // keeps the bytes of one Write together

	mu       sync.Mutex
	changed  signal.Signal
	accepted bool
	credit   int
	unread   [][]byte // the bodies of frames
	offset   int      // how much of the first has been read
	// The peer has spent charged of its window, of which owed has been read.
	charged, owed int
	// readErr is what Read returns after the last byte.
	readErr error
}

// Peer returns the node at the other end.
func (c *Conn) Peer() peer.ID { return c.key.peer }

// Done returns a channel that is closed once either end has closed the stream, or
// it has broken. What had arrived by then can still be read.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Read returns [io.EOF] after all that the peer wrote before it closed.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Await(&c.mu, func() bool { return len(c.unread) > 0 || c.readErr != nil })
	if len(c.unread) == 0 {
		return 0, c.readErr
	}
	n := 0
	for n < len(p) && len(c.unread) > 0 {
		copied := copy(p[n:], c.unread[0][c.offset:])
		n += copied
		if c.offset += copied; c.offset == len(c.unread[0]) {
			buffer.Put(c.unread[0])
			c.unread[0], c.unread, c.offset = nil, c.unread[1:], 0
			c.owed += frameCost
		}
	}
	if c.owed += n; c.owed >= windowBytes/8 && c.readErr == nil {
		credit := c.key.head(frameCredit)
		credit.Count(c.owed)
		c.send(credit, nil)
		c.charged, c.owed = c.charged-c.owed, 0
	}
	return n, nil
}

// Write waits while the peer has a window's worth unread. It does not keep p.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for n < len(p) {
		data := buffer.Clone(p[n:min(len(p), n+frameBytes)])
		if err := c.writeFrame(data); err != nil {
			return n, err
		}
		n += len(data)
	}
	return n, nil
}

func (c *Conn) writeFrame(data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cost := len(data) + frameCost
	c.changed.Await(&c.mu, func() bool { return c.credit >= cost || c.life.Err() != nil })
	if c.life.Err() != nil {
		return context.Cause(c.life)
	}
	c.credit -= cost
	c.host.sendData(c.key, data)
	return nil
}

// Close ends both directions, and wakes the calls that wait. What was written
// still arrives, and what was not read is dropped.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil {
		c.send(c.key.head(frameClose), nil)
	}
	c.unread, c.readErr = nil, net.ErrClosed
	c.endLocked(net.ErrClosed)
	return nil
}

func (c *Conn) send(head, body []byte) { c.host.gone.Send(c.key.peer, head, body) }

func (c *Conn) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLocked(cause)
}

func (c *Conn) endLocked(cause error) {
	if c.readErr == nil {
		c.readErr = cause
	}
	c.cancel(cause)
	c.changed.Raise()
	c.host.forget(c.key)
}

func (c *Conn) awaitAnswer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.changed.Until(ctx, &c.mu, func() bool { return c.accepted || c.life.Err() != nil })
	if err == nil && !c.accepted {
		return context.Cause(c.life)
	}
	return err
}

// receive takes a frame, whose head r has read up to the stream's number.
func (c *Conn) receive(kind byte, r *wire.Reader, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Raise()
	switch kind {
	case frameAccept:
		c.accepted = true
	case frameNoService:
		c.endLocked(ErrNoService)
	case frameBusy:
		c.endLocked(errBusy)
	case frameData:
		if c.charged += len(body) + frameCost; c.charged > windowBytes || len(body) == 0 {
			return wire.ErrMalformed
		}
		if c.readErr == nil {
			c.unread = append(c.unread, body)
		}
	case frameCredit:
		c.credit += int(min(r.Uint(), windowBytes))
	case frameClose:
		if c.readErr == nil {
			c.readErr = io.EOF
		}
		c.endLocked(io.ErrClosedPipe)
	default:
		return wire.ErrMalformed
	}
	return r.Done()
}
