package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

// quicBufferBytes gathers small writes, each of which wakes quic-go's sender.
const quicBufferBytes = 64 << 10

var quicConfig = &quic.Config{
	// With the default, a path with an MTU of 1280 never completes a handshake.
	InitialPacketSize:    1200,
	HandshakeIdleTimeout: AnswerTimeout,
	KeepAlivePeriod:      10 * time.Second,

	MaxIncomingStreams:         1,
	MaxIncomingUniStreams:      -1,
	MaxStreamReceiveWindow:     16 << 20,
	MaxConnectionReceiveWindow: 16 << 20,
}

// silenceQUIC keeps quic-go from printing a warning where the system limits UDP
// buffers, as most do. The variable is its only switch. All else that it prints takes
// QUIC_GO_LOG_LEVEL, a tracer, or a kernel that garbles a packet's control message.
var silenceQUIC = sync.OnceFunc(func() {
	const name = "QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING"
	if _, set := os.LookupEnv(name); !set {
		_ = os.Setenv(name, "true") // fails only for a malformed name
	}
})

// udpPort is a UDP socket with QUIC on it.
type udpPort struct{ quic.Transport }

func openUDP(addr string) (*udpPort, error) {
	silenceQUIC()
	conn, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	return &udpPort{quic.Transport{Conn: conn}}, nil
}

func (p *udpPort) close() {
	p.Close()
	p.Conn.Close()
}

// quicTransport dials from the socket that it listens on, so that a NAT shows
// every peer the same mapping.
type quicTransport struct {
	tls              *tls.Config
	handshakeLimiter *handshakeLimiter
	port             *udpPort // nil if it only dials
	listener         *quic.Listener
}

func (*quicTransport) kind() Kind { return QUIC }

func (t *quicTransport) listen(addr string) (net.Addr, error) {
	port, err := openUDP(addr)
	if err != nil {
		return nil, err
	}
	port.VerifySourceAddress, port.ConnContext = t.handshakeLimiter.mustVerify, t.handshakeLimiter.enter
	listener, err := port.Listen(t.tls, quicConfig)
	if err != nil {
		port.close()
		return nil, err
	}
	t.port, t.listener = port, listener
	return listener.Addr(), nil
}

func (t *quicTransport) accept(ctx context.Context) (incoming, error) {
	conn, err := t.listener.Accept(ctx)
	if err != nil {
		return incoming{}, err
	}
	handshakeDone(conn) // it has shown the token already, and has yet to open its stream
	return incoming{
		remote:         addrPort(conn.RemoteAddr()),
		awaitFirstByte: func(context.Context) error { return nil },
		handshake: func(ctx context.Context) (*Conn, error) {
			return openStream(ctx, &quicStream{conn: conn}, conn.AcceptStream)
		},
	}, nil
}

func (t *quicTransport) dial(ctx context.Context, addr string, _ func()) (*Conn, error) {
	remote, err := resolveUDP(ctx, addr)
	if err != nil {
		return nil, err
	}
	s := &quicStream{}
	port := t.port
	if port == nil {
		local := ":0"
		if remote.IP.IsLoopback() {
			local = net.JoinHostPort(remote.IP.String(), "0")
		}
		if port, err = openUDP(local); err != nil {
			return nil, err
		}
		s.ownPort = port
	}
	if s.conn, err = port.Dial(ctx, remote, t.tls, quicConfig); err != nil {
		s.Close()
		return nil, err
	}
	return openStream(ctx, s, s.conn.OpenStreamSync)
}

func (t *quicTransport) close() {
	if t.port != nil {
		t.port.close()
	}
}

// resolveUDP is [net.ResolveUDPAddr] with a context. Like it, it prefers IPv4.
func resolveUDP(ctx context.Context, addr string) (*net.UDPAddr, error) {
	host, port, err := SplitAddr(addr, DefaultPort)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupIPAddr(ctx, host) // LookupNetIP would drop a zone
	if err != nil {
		return nil, err
	}
	best := ips[max(0, slices.IndexFunc(ips, func(ip net.IPAddr) bool { return ip.IP.To4() != nil }))]
	return &net.UDPAddr{IP: best.IP, Port: int(port), Zone: best.Zone}, nil
}

func openStream(ctx context.Context, s *quicStream, open func(context.Context) (*quic.Stream, error)) (*Conn, error) {
	stream, err := open(ctx)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.stream, s.Writer = stream, bufio.NewWriterSize(stream, quicBufferBytes)
	return &Conn{
		Stream: s, Peer: peerOf(s.conn.ConnectionState().TLS), Kind: QUIC, Remote: addrPort(s.conn.RemoteAddr()),
		localPort: addrPort(s.conn.LocalAddr()).Port(),
	}, nil
}

// quicStream is the one stream of a QUIC connection.
type quicStream struct {
	*bufio.Writer
	stream  *quic.Stream
	conn    *quic.Conn
	ownPort *udpPort // a socket that was opened for this connection alone
	closing sync.Once
}

func (s *quicStream) Read(b []byte) (int, error) { return s.stream.Read(b) }

func (s *quicStream) Close() (err error) {
	s.closing.Do(func() {
		if s.conn != nil {
			err = s.conn.CloseWithError(0, "")
		}
		if s.ownPort != nil {
			s.ownPort.close()
		}
	})
	return err
}
