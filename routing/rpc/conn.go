package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/phx-grid/phx/routing/peer"
)

// Conn is one end of a stream of bytes between two members. One goroutine may read
// while another writes, and any may close it.
type Conn struct {
	session *session
	stream  *yamux.Stream
	// life ends when nothing more can be written, and its cause is what Write returns.
	life context.Context
	end  context.CancelCauseFunc
}

// closed tells the other end of a stream to stop writing, at once. yamux's own FIN
// waits behind the unread data, and leaves a blocked writer waiting for ever.
var closed = Notice[closure]{Name: "stream closed"}

type closure struct {
	Stream    uint32
	ByDialler bool
}

// Peer returns the node at the other end.
func (c *Conn) Peer() peer.ID { return c.session.peer }

// Done returns a channel that is closed once either end has closed the stream, or
// it has broken. What the other end wrote before can still be read.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Read returns the bytes that have arrived before any error. The error is [io.EOF] if
// the other end has closed the stream, and [ErrGone] if its node has gone.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if n == 0 && errors.Is(err, yamux.ErrTimeout) {
		n, err = c.stream.Read(p) // the last bytes may have come together with the break
	}
	switch {
	case n > 0:
		return n, nil // an error here comes from yamux's window update, not from the data
	case err == nil || errors.Is(err, io.EOF):
		return 0, err
	case errors.Is(context.Cause(c.life), net.ErrClosed):
		return 0, net.ErrClosed
	}
	return 0, ErrGone
}

// Write waits while the other end has a window's worth unread. It does not keep p.
func (c *Conn) Write(p []byte) (n int, err error) {
	if c.life.Err() == nil {
		c.session.unsent.Add(int64(len(p)))
		if n, err = c.stream.Write(p); err == nil {
			return n, nil
		}
		c.session.unsent.Add(int64(n - len(p)))
		c.stopWriting(ErrGone)
	}
	return n, context.Cause(c.life)
}

// Close ends both directions, and wakes the calls that wait. What was written
// still arrives, and what was not read is dropped.
func (c *Conn) Close() error {
	s := c.session
	if c.life.Err() == nil {
		closed.Send(s.endpoint, s.peer, closure{c.stream.StreamID(), s.dialled})
	}
	c.end(net.ErrClosed)
	_ = c.stream.Close() // it fails if the session has ended, and the stream with it
	s.remove(c)
	return nil
}

func (c *Conn) stopWriting(cause error) {
	c.end(cause)
	_ = c.stream.SetWriteDeadline(time.Now()) // it cannot fail
}

func (e *Endpoint) receiveClosure(from peer.ID, cl closure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.sessions[sessionKey{from, !cl.ByDialler}]; s != nil && s.conns[cl.Stream] != nil {
		s.conns[cl.Stream].stopWriting(ErrGone)
	}
}

// dial opens a stream. When ctx ends, the opening goes on and the stream is then closed:
// a notice that came before the other end had accepted the stream would be lost.
func (e *Endpoint) dial(ctx context.Context, key sessionKey, service string) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var c *Conn
	var err error
	opened := make(chan struct{})
	e.mu.Lock()
	s := e.session(key)
	if s == nil {
		e.mu.Unlock()
		return nil, ErrGone
	}
	e.running.Go(func() {
		c, err = s.open(service)
		select {
		case opened <- struct{}{}:
		case <-ctx.Done():
			if err == nil {
				c.Close()
			}
		}
	})
	e.mu.Unlock()
	select {
	case <-opened:
		return c, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var errBusy = errors.New("the node has too many streams open: try again")

// open begins a stream with the name of its service. The other end answers whether it
// offers that.
func (s *session) open(service string) (*Conn, error) {
	stream, err := s.mux.OpenStream(context.Background())
	if err != nil {
		return nil, ErrGone
	}
	c := s.add(stream)
	_ = write(c, service) // if it fails, so does the read
	offered, err := read[bool](c)
	if offered {
		return c, nil
	}
	c.Close()
	s.endpoint.mu.Lock()
	defer s.endpoint.mu.Unlock()
	switch {
	case err == nil:
		return nil, ErrNoService
	case s.broken:
		return nil, ErrGone
	}
	return nil, errBusy // yamux has reset the stream
}

func (e *Endpoint) serve(c *Conn) {
	defer c.Close()
	service, err := read[string](c)
	e.mu.Lock()
	serve := e.services[service]
	e.mu.Unlock()
	if err == nil && write(c, serve != nil) == nil && serve != nil {
		serve(c)
	}
}
