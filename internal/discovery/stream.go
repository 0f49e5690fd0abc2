package discovery

import (
	"bytes"
	"errors"
	"net"
	"os"
	"time"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

const (
	// firstResend doubles each time, to spare a seed that is only busy.
	firstResend = time.Second
	lastResend  = 4 * time.Second
)

var errUnreachable = errors.New("there is no route to the node")

// stream reads from one datagram and writes to another.
type stream struct {
	t    *transport
	peer peer.ID
	call uint64
	in   *bytes.Reader
	out  wire.Writer
}

func (t *transport) newStream(with peer.ID, kind byte, call uint64) *stream {
	s := &stream{t: t, peer: with, call: call}
	s.out.Byte(kind)
	s.out.Uint(call)
	return s
}

func (s *stream) Read(b []byte) (int, error) { return s.in.Read(b) }

func (s *stream) Write(b []byte) (int, error) {
	s.out = append(s.out, b...)
	return len(b), nil
}

func (*stream) LocalAddr() net.Addr              { return dummyAddr }
func (*stream) RemoteAddr() net.Addr             { return dummyAddr }
func (*stream) SetDeadline(time.Time) error      { return nil }
func (*stream) SetReadDeadline(time.Time) error  { return nil }
func (*stream) SetWriteDeadline(time.Time) error { return nil }

// servedStream replies when it is closed. memberlist writes its list before it
// merges the caller's, and a joiner must not go on before it is known.
type servedStream struct{ *stream }

func (s servedStream) Close() error {
	s.t.served(s.peer)
	if s.t.dequeue(s) {
		s.t.net.SendDatagram(s.peer, s.out)
	}
	return nil
}

// dialledStream sends its request when it is first read.
type dialledStream struct {
	*stream
	reply   chan []byte
	timeout time.Duration
}

func (s *dialledStream) Read(b []byte) (int, error) {
	for waited, rest := time.Duration(0), firstResend; s.in == nil; waited, rest = waited+rest, min(2*rest, lastResend) {
		if _, ok := s.t.net.Route(s.peer); !ok && waited > 0 {
			return 0, errUnreachable
		}
		if waited >= s.timeout {
			return 0, os.ErrDeadlineExceeded
		}
		s.t.net.SendDatagram(s.peer, s.out)
		select {
		case data := <-s.reply:
			s.in = bytes.NewReader(data)
		case <-time.After(rest):
		case <-s.t.life.Done():
			return 0, net.ErrClosed
		}
	}
	return s.in.Read(b)
}

func (s *dialledStream) Close() error {
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	delete(s.t.calls, s.call)
	return nil
}
