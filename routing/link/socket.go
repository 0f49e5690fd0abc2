package link

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
)

const (
	// maxSocketBuffer is what the buffers under TLS grow to. TLS would otherwise
	// make a system call for every record. They start small, because most links
	// of a large cluster carry little.
	maxSocketBuffer = 512 << 10
	minSocketBuffer = 2 << 10
	// A buffer over keptSocketBuffer is given up once it has not been needed for socketBufferLife.
	keptSocketBuffer = 8 << 10
	socketBufferLife = 2 * time.Second

	// maxHandshakeBytes is what a peer may send before it has shown the token. A
	// node needs 2 KiB, and TLS would gather a certificate of 256.
	maxHandshakeBytes = 16 << 10
)

var errLongHandshake = fmt.Errorf("its handshake is longer than %d bytes", maxHandshakeBytes)

// socket lies under TLS. It does not buffer during the handshake: only a peer
// that has shown the token is worth the memory.
type socket struct {
	net.Conn
	buffered  bool
	allowance int // what is left of maxHandshakeBytes

	in     []byte // the whole buffer
	unread []byte
	filled bool // whether the last read had no room to spare
	inUse  bufferUse

	mu  sync.Mutex // TLS also writes from Read: alerts and key updates
	out []byte
	// sent is how much of out a socket has taken that does not wait for room.
	sent   int
	outUse bufferUse
}

// bufferUse is when a large buffer was last needed.
type bufferUse struct{ at time.Time }

// outlived notes that so many bytes of a buffer were used, and reports whether it should go.
func (u *bufferUse) outlived(size, used int) bool {
	if size <= keptSocketBuffer {
		return false
	}
	if used > minSocketBuffer {
		u.at = time.Now()
		return false
	}
	return time.Since(u.at) > socketBufferLife
}

func newSocket(raw net.Conn) *socket {
	return &socket{Conn: newRawConn(raw), allowance: maxHandshakeBytes}
}

// peek waits for the first byte, and keeps it for Read.
func (s *socket) peek() error {
	s.unread = make([]byte, 1)
	_, err := io.ReadFull(s.Conn, s.unread)
	return err
}

func (s *socket) readHandshake(b []byte) (int, error) {
	if s.allowance == 0 {
		return 0, errLongHandshake
	}
	n, err := s.Conn.Read(b[:min(len(b), s.allowance)])
	s.allowance -= n
	return n, err
}

func (s *socket) Read(b []byte) (int, error) {
	if len(s.unread) == 0 {
		if !s.buffered {
			return s.readHandshake(b)
		}
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
	n := buffer.Copy(b, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// fill reads into a buffer that has nothing unread.
func (s *socket) fill() error {
	if s.in == nil || s.filled && len(s.in) < maxSocketBuffer {
		s.in, s.filled = make([]byte, max(2*len(s.in), minSocketBuffer)), false
	}
	n, err := s.Conn.Read(s.in)
	if n == 0 {
		return err
	}
	s.unread, s.filled = s.in[:n], n == len(s.in)
	if s.inUse.outlived(len(s.in), n) {
		s.in, s.unread = nil, slices.Clone(s.unread)
	}
	return nil
}

func (s *socket) Write(b []byte) (int, error) {
	if !s.buffered {
		return s.Conn.Write(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.out) <= maxSocketBuffer && len(s.out)+len(b) > maxSocketBuffer {
		if err := s.flushLocked(); err != nil {
			return 0, err
		}
	}
	have := len(s.out)
	s.out = slices.Grow(s.out, len(b))[:have+len(b)]
	return buffer.Copy(s.out[have:], b), nil
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.flushLocked()
}

func (s *socket) flushLocked() error {
	if len(s.out) == 0 {
		return nil
	}
	n, err := s.Conn.Write(s.out[s.sent:])
	if s.sent += n; s.sent == len(s.out) {
		if cap(s.out) > 2*maxSocketBuffer || s.outUse.outlived(cap(s.out), s.sent) { // the first grew for one large frame
			s.out = nil
		}
		s.out, s.sent = s.out[:0], 0
	}
	return err
}

// backlogged reports whether a flush has left anything.
func (s *socket) backlogged() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.out) > 0
}
