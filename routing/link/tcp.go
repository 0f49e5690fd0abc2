package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
)

// recordBytes is the size of the buffer above TLS, which would otherwise make a
// record of every write.
const recordBytes = 16 << 10

// Network stands in for the machine's TCP stack, in tests.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

type systemNetwork struct{}

func (systemNetwork) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

func (systemNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return (&net.Dialer{Timeout: AnswerTimeout}).DialContext(ctx, "tcp", addr)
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

func (t *tcpTransport) accept(ctx context.Context) (incoming, error) {
	defer context.AfterFunc(ctx, t.close)()
	raw, err := t.listener.Accept()
	if err != nil {
		return incoming{}, err
	}
	sock := newSocket(raw)
	return incoming{
		remote:         addrPort(sock.RemoteAddr()),
		awaitFirstByte: func(ctx context.Context) error { return closeOnFailure(ctx, sock, sock.peek) },
		handshake:      func(ctx context.Context) (*Conn, error) { return t.secure(ctx, sock, tls.Server) },
	}, nil
}

func (t *tcpTransport) dial(ctx context.Context, addr string, connected func()) (*Conn, error) {
	raw, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	connected()
	return t.secure(ctx, newSocket(raw), tls.Client)
}

func (t *tcpTransport) close() {
	if t.listener != nil {
		t.listener.Close()
	}
}

func (t *tcpTransport) secure(ctx context.Context, sock *socket, side func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	conn := side(sock, t.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		sock.Close()
		return nil, err
	}
	sock.buffered = true
	stream := &tcpStream{conn: conn, sock: sock, records: bufio.NewWriterSize(conn, recordBytes)}
	return &Conn{
		Stream: stream, Peer: peerOf(conn.ConnectionState()), Kind: TCP, Remote: addrPort(sock.RemoteAddr()),
		localPort: addrPort(sock.LocalAddr()).Port(),
	}, nil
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
