package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync"
)

const (
	// socketBufferBytes is the size of the buffers under TLS, which would
	// otherwise make a system call for every record.
	socketBufferBytes = 256 << 10
	// recordBytes is the size of the buffer above TLS, which would otherwise
	// make a record of every write.
	recordBytes = 16 << 10
)

// Network stands in for the machine's TCP stack, in tests.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

type systemNetwork struct{}

func (systemNetwork) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

func (systemNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return (&net.Dialer{Timeout: answerTimeout}).DialContext(ctx, "tcp", addr)
}

type tcpTransport struct {
	tls      *tls.Config
	network  Network
	listener net.Listener // nil if it only dials
}

func (*tcpTransport) kind() Kind { return TCP }

func (t *tcpTransport) listen(addr string) (net.Addr, error) {
	listener, err := t.network.Listen(addr)
	if err != nil {
		return nil, err
	}
	t.listener = listener
	return listener.Addr(), nil
}

func (t *tcpTransport) accept(ctx context.Context) (handshake, error) {
	defer context.AfterFunc(ctx, t.close)()
	raw, err := t.listener.Accept()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (*Conn, error) { return t.secure(ctx, raw, tls.Server) }, nil
}

func (t *tcpTransport) dial(ctx context.Context, addr string) (*Conn, error) {
	raw, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return t.secure(ctx, raw, tls.Client)
}

func (t *tcpTransport) close() {
	if t.listener != nil {
		t.listener.Close()
	}
}

func (t *tcpTransport) secure(ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	sock := &socket{Conn: raw}
	conn := side(sock, t.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, err
	}
	// Only a peer that has shown the token is worth the memory.
	sock.in = bufio.NewReaderSize(raw, socketBufferBytes)
	sock.out = bufio.NewWriterSize(raw, socketBufferBytes)
	stream := &tcpStream{conn: conn, sock: sock, records: bufio.NewWriterSize(conn, recordBytes)}
	return &Conn{Stream: stream, Peer: peerOf(conn.ConnectionState()), Kind: TCP}, nil
}

// socket lies under TLS. It has no buffers during the handshake.
type socket struct {
	net.Conn
	in *bufio.Reader

	mu  sync.Mutex // TLS also writes from Read: alerts and key updates
	out *bufio.Writer
}

func (s *socket) Read(b []byte) (int, error) {
	if s.in == nil {
		return s.Conn.Read(b)
	}
	return s.in.Read(b)
}

func (s *socket) Write(b []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(b)
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

type tcpStream struct {
	conn    *tls.Conn
	sock    *socket
	records *bufio.Writer
}

func (s *tcpStream) Read(b []byte) (int, error)  { return s.conn.Read(b) }
func (s *tcpStream) Write(b []byte) (int, error) { return s.records.Write(b) }

func (s *tcpStream) Flush() error {
	if err := s.records.Flush(); err != nil {
		return err
	}
	return s.sock.flush()
}

// Close skips TLS's closing alert, which can block on a full socket.
func (s *tcpStream) Close() error { return s.sock.Close() }
