package rpc

import (
	"context"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// windowBytes is how far a writer may be ahead of its reader: 40 MB/s across
	// a round trip of 100 ms.
	windowBytes = 4 << 20
	// maxStreams bounds the streams that a node accepts from another, and so their buffers.
	maxStreams = 4096
	// frameHeaderBytes precede the data in each frame of yamux's protocol.
	frameHeaderBytes = 12
)

// session carries all the streams that one node dials to another. yamux multiplexes
// them over the flow between the two, and the session ends with that flow.
type session struct {
	sessionKey
	endpoint *Endpoint
	mux      *yamux.Session
	link     *flowConn
	unsent   atomic.Int64 // bytes that were given to yamux, and are not in the flow yet

	// These belong to Endpoint.mu.
	conns   map[uint32]*Conn
	broken  bool // whether yamux has read all that will ever arrive
	changed cond.Var
}

type sessionKey struct {
	peer    peer.ID
	dialled bool // by this node
}

// session returns the session with a key, which it starts if need be, or nil once the
// endpoint is closed. The caller holds mu.
func (e *Endpoint) session(key sessionKey) *session {
	if e.life.Err() != nil {
		return nil
	} else if s := e.sessions[key]; s != nil {
		return s
	}
	s := &session{sessionKey: key, endpoint: e, conns: map[uint32]*Conn{}}
	s.link = &flowConn{session: s}

	cfg := yamux.DefaultConfig()
	cfg.LogOutput, cfg.MaxIncomingStreams = io.Discard, maxStreams
	cfg.InitialStreamWindowSize, cfg.MaxStreamWindowSize = windowBytes, windowBytes
	// Membership tells when a node has gone, and pings would keep idle links open.
	cfg.EnableKeepAlive, cfg.MeasureRTTInterval = false, math.MaxInt64
	start := yamux.Server
	if key.dialled {
		start = yamux.Client
	}
	s.mux = must(start(s.link, cfg, nil))
	e.sessions[key] = s
	e.running.Go(s.accept)
	e.running.Go(s.closeWhenDone)
	return s
}

// accept serves the streams that the other node opens, until the session is closed.
func (s *session) accept() {
	for {
		stream, err := s.mux.AcceptStream()
		if err != nil {
			return
		}
		c := s.add(stream)
		s.endpoint.running.Go(func() { s.endpoint.serve(c) })
	}
}

// closeWhenDone keeps a broken session until its streams are closed, because yamux
// would drop the bytes that they have yet to read.
func (s *session) closeWhenDone() {
	e := s.endpoint
	e.mu.Lock()
	_ = s.changed.Until(e.life, &e.mu, func() bool { return s.broken && len(s.conns) == 0 }) // ends early if the node closes
	s.breakStreams()
	e.mu.Unlock()
	s.mux.Close()
}

func (s *session) add(stream *yamux.Stream) *Conn {
	c := &Conn{session: s, stream: stream}
	c.life, c.end = context.WithCancelCause(context.Background())
	s.endpoint.mu.Lock()
	defer s.endpoint.mu.Unlock()
	if s.conns[stream.StreamID()] = c; s.broken {
		s.breakStreams()
	}
	return c
}

func (s *session) remove(c *Conn) {
	s.endpoint.mu.Lock()
	defer s.endpoint.mu.Unlock()
	if delete(s.conns, c.stream.StreamID()); s.broken {
		s.changed.Raise()
	}
}

// breakStreams fails all writes, and the reads that would wait. The caller holds Endpoint.mu.
func (s *session) breakStreams() {
	s.broken = true
	for _, c := range s.conns {
		c.stopWriting(ErrGone)
		_ = c.stream.SetReadDeadline(time.Now()) // it cannot fail
	}
	s.changed.Raise()
}

// Flush waits until all that was written to streams has been put into the flows. yamux
// has no call for that, so a session with unsent bytes opens a stream behind them.
func (e *Endpoint) Flush(ctx context.Context) error {
	e.mu.Lock()
	sessions := slices.Collect(maps.Values(e.sessions))
	e.mu.Unlock()
	var flushing sync.WaitGroup
	for _, s := range sessions {
		if s.unsent.Load() != 0 {
			flushing.Go(func() { _, _ = e.dial(ctx, s.sessionKey, "") }) // no node offers that service
		}
	}
	flushing.Wait()
	return ctx.Err()
}

func (e *Endpoint) receiveFrame(key sessionKey, frame []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.session(key); s != nil && !s.link.closed && len(frame) > 0 {
		s.link.unread = append(s.link.unread, frame)
		s.link.changed.Raise()
	}
}

// flowConn is the connection that yamux runs on: its writes are messages in the
// flow. They never block, since the streams' windows bound them.
type flowConn struct {
	net.Conn // nil: yamux calls no other method
	session  *session

	// These belong to Endpoint.mu.
	unread               [][]byte // from package buffer
	offset               int      // how much of the first has been read
	disconnected, closed bool
	changed              cond.Var
}

// Read breaks the streams once the flow has ended and all is read. It then waits for
// Close, because on an error yamux would drop what the streams have buffered.
func (c *flowConn) Read(p []byte) (int, error) {
	mu := &c.session.endpoint.mu
	mu.Lock()
	defer mu.Unlock()
	c.changed.Await(mu, func() bool { return len(c.unread) > 0 || c.disconnected || c.closed })
	if len(c.unread) == 0 || c.closed {
		c.session.breakStreams()
		c.changed.Await(mu, func() bool { return c.closed })
		return 0, io.EOF
	}
	n := copy(p, c.unread[0][c.offset:])
	if c.offset += n; c.offset == len(c.unread[0]) {
		buffer.Put(c.unread[0])
		c.unread[0], c.unread, c.offset = nil, c.unread[1:], 0
	}
	return n, nil
}

// Write discards p once the flow has ended, and leaves it to Read to end the session.
func (c *flowConn) Write(p []byte) (int, error) {
	s, h := c.session, header{kind: kindToDialler}
	if s.dialled {
		h.kind = kindFromDialler
	}
	e := s.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if !c.disconnected && e.send(s.peer, h, p, false) != nil {
		delete(e.sessions, s.sessionKey)
		c.disconnect()
	}
	s.unsent.Add(int64(frameHeaderBytes - len(p))) // yamux writes one frame at a time
	return len(p), nil
}

// disconnect notes that the flow has ended. The caller holds Endpoint.mu.
func (c *flowConn) disconnect() {
	c.disconnected = true
	c.changed.Raise()
}

func (c *flowConn) Close() error {
	c.session.endpoint.mu.Lock()
	defer c.session.endpoint.mu.Unlock()
	c.closed = true
	c.session.breakStreams()
	c.changed.Raise()
	return nil
}

func (*flowConn) SetWriteDeadline(time.Time) error { return nil }
