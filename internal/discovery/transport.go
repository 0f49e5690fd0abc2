package discovery

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

// dummyAddr is every member's address to memberlist. Only names are routed on.
var dummyAddr = &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

// The kinds of datagram. A request and a reply go on with the number of their call.
const (
	datagramPacket byte = iota + 1
	datagramRequest
	datagramReply
)

const (
	// These bound what waits for memberlist. More is dropped, and sent again.
	maxPackets  = 256
	maxRequests = 1024
	// maxServed is how many requests memberlist has at once. It would take them
	// all, and then refuse those beyond 128.
	maxServed = 4

	// firstResend doubles each time, to spare a seed that is only busy.
	firstResend = time.Second
	lastResend  = 4 * time.Second
)

var errUnreachable = errors.New("there is no route to the node")

// transport runs memberlist over the overlay's datagrams. Flows will not do: they
// may be full of data, and there is none with a node that was given up.
//
// memberlist's only use for a stream is to write one request and read one reply,
// and doing that twice is harmless. So a stream is two datagrams.
type transport struct {
	life    context.Context
	net     *overlay.Overlay
	served  func(caller peer.ID) // called when a request has been served, before the reply goes
	packets chan *memberlist.Packet
	streams chan net.Conn // has room for all that are being served

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]chan []byte
	requests []servedStream // the first maxServed are with memberlist
}

func newTransport(life context.Context, o *overlay.Overlay, served func(peer.ID)) *transport {
	t := &transport{
		life: life, net: o, served: served,
		packets: make(chan *memberlist.Packet, maxPackets),
		streams: make(chan net.Conn, maxServed),
		calls:   map[uint64]chan []byte{},
	}
	o.HandleDatagram(t.receive)
	return t
}

func (t *transport) receive(from peer.ID, data []byte) {
	r := wire.NewReader(bytes.Clone(data))
	switch r.Byte() {
	case datagramPacket:
		offer(t.packets, &memberlist.Packet{Buf: r.Rest(), From: dummyAddr, Timestamp: time.Now()})
	case datagramRequest:
		s := t.newStream(from, datagramReply, r.Uint())
		s.in = bytes.NewReader(r.Rest())
		t.enqueue(servedStream{s})
	case datagramReply:
		t.mu.Lock()
		defer t.mu.Unlock()
		offer(t.calls[r.Uint()], r.Rest())
	}
}

// enqueue takes a request, unless it is a repeat of one that waits.
func (t *transport) enqueue(s servedStream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	repeat := slices.ContainsFunc(t.requests, func(other servedStream) bool { return other.peer == s.peer && other.call == s.call })
	if repeat || len(t.requests) == maxRequests {
		return
	}
	if t.requests = append(t.requests, s); len(t.requests) <= maxServed {
		t.streams <- s
	}
}

// dequeue ends a request, and reports whether this call did.
func (t *transport) dequeue(s servedStream) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(t.requests, s)
	if i < 0 {
		return false
	}
	if t.requests = slices.Delete(t.requests, i, i+1); len(t.requests) >= maxServed {
		t.streams <- t.requests[maxServed-1]
	}
	return true
}

func offer[T any](to chan T, v T) {
	select {
	case to <- v:
	default:
	}
}

// WriteToAddress hides a lost packet: an error would switch failure detection off.
func (t *transport) WriteToAddress(b []byte, addr memberlist.Address) (time.Time, error) {
	if id, err := peer.Parse(addr.Name); err == nil {
		t.net.SendDatagram(id, append([]byte{datagramPacket}, b...))
	}
	return time.Now(), nil
}

func (t *transport) DialAddressTimeout(addr memberlist.Address, timeout time.Duration) (net.Conn, error) {
	id, err := peer.Parse(addr.Name)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastCall++
	s := &dialledStream{t.newStream(id, datagramRequest, t.lastCall), make(chan []byte, 1), timeout}
	t.calls[s.call] = s.reply
	return s, nil
}

func (t *transport) WriteTo(b []byte, addr string) (time.Time, error) {
	return t.WriteToAddress(b, memberlist.Address{Addr: addr})
}

func (t *transport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	return t.DialAddressTimeout(memberlist.Address{Addr: addr}, timeout)
}

func (*transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return dummyAddr.IP, dummyAddr.Port, nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }
func (*transport) Shutdown() error                       { return nil }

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
