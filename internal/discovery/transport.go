package discovery

import (
	"bytes"
	"context"
	"net"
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
)

// transport runs memberlist over the overlay's datagrams. Flows will not do: they
// may be full of data, and there is none with a node that was given up.
//
// memberlist's only use for a stream is to write one request and read one reply,
// and doing that twice is harmless. So a stream is two datagrams.
type transport struct {
	life    context.Context
	net     *overlay.Overlay
	served  func(caller peer.ID) // called when a request has been served, before the reply goes
	arrived chan *memberlist.Packet
	packets chan *memberlist.Packet // has no room, so that feed knows what memberlist has taken
	streams chan net.Conn           // has room for all that are being served

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]chan []byte
	requests []servedStream // the first maxServed are with memberlist
	pings    pings
	closed   bool
}

func newTransport(life context.Context, o *overlay.Overlay, served func(peer.ID)) *transport {
	t := &transport{
		life: life, net: o, served: served,
		arrived: make(chan *memberlist.Packet, maxPackets),
		packets: make(chan *memberlist.Packet),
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
		offer(t.arrived, packet(r.Rest()))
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

func packet(b []byte) *memberlist.Packet {
	return &memberlist.Packet{Buf: b, From: dummyAddr, Timestamp: time.Now()}
}

// feed gives memberlist its packets until life ends, and then the answers to its last
// pings. memberlist must not be shut down before it has returned.
func (t *transport) feed() {
	for t.life.Err() == nil {
		select {
		case p := <-t.arrived:
			t.packets <- p
		case <-t.life.Done():
		}
	}
	t.packets <- packet(nil) // once that is taken, no packet is left to cause a ping
	t.mu.Lock()
	t.closed = true
	last := t.pings
	t.mu.Unlock()
	for _, p := range last {
		t.packets <- packet(p.answer())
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

// WriteToAddress hides a lost packet: on an error memberlist gives up its probe, and
// suspects nobody. That is just what is wanted once the node is closed.
func (t *transport) WriteToAddress(b []byte, addr memberlist.Address) (time.Time, error) {
	now, datagram := time.Now(), append([]byte{datagramPacket}, b...)
	t.mu.Lock()
	closed := t.closed
	if !closed {
		t.pings.note(datagram[1:], now)
	}
	t.mu.Unlock()
	if closed {
		return now, net.ErrClosed
	}
	if id, err := peer.Parse(addr.Name); err == nil {
		t.net.SendDatagram(id, datagram)
	}
	return now, nil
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
