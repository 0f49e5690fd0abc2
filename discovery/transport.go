package discovery

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// memberlist's packets and streams are datagrams of the overlay. A flow would not
// work: it may be full of data, and there is none with a node that was taken for failed.
var (
	gossip = rpc.Notice[[]byte]{Name: "gossip", Datagram: true}
	// memberlist's only use for a stream is to write its list and read the other's.
	exchange = rpc.Method[exchangeMessage, exchangeMessage]{Name: "exchange lists", Resend: time.Second}
)

type exchangeMessage struct {
	// Reachable are the sender and the members that it has routes to. The receiver
	// takes their entries although it has no route yet.
	Reachable []peer.ID
	// Leaving are those of them that are leaving, so that a joiner never sees them as alive.
	Leaving []peer.ID
	// List is what memberlist wrote.
	List []byte
}

const (
	// maxPackets bounds the gossip that waits for memberlist. More is dropped.
	maxPackets = 256
	// maxExchanges is how many memberlist serves at once. It would take them all, and
	// then refuse those beyond 128.
	maxExchanges = 4
	// exchangeTimeout is long enough for a very busy seed. A lost route ends an exchange sooner.
	exchangeTimeout = time.Minute
)

// dummyAddr is the address that memberlist has for every member. The transport ignores
// it, and routes by the member's name in memberlist, which is its ID.
var dummyAddr = &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

func (m *Membership) receiveGossip(_ peer.ID, packet []byte) {
	cond.Offer(m.list.Load().transport.packets, &memberlist.Packet{Buf: packet, From: dummyAddr, Timestamp: time.Now()})
}

// serveExchange replies only once the caller is reported as present, so a joiner is
// known to its seed when its join returns.
func (m *Membership) serveExchange(ctx context.Context, from peer.ID, req exchangeMessage) (reply exchangeMessage, _ error) {
	if err := m.exchanges.Acquire(ctx, 1); err != nil {
		return reply, err
	}
	defer m.exchanges.Release(1)
	m.expect(req)
	done := make(chan struct{})
	conn := &bufferConn{in: bytes.NewReader(req.List), close: sync.OnceFunc(func() { close(done) })}
	for !m.list.Load().transport.serve(conn) { // the list may just have been replaced
		if m.life.Err() != nil {
			return reply, rpc.ErrClosed
		}
	}
	<-done
	m.mu.Lock()
	_, present := m.members[from]
	m.mu.Unlock()
	if !present {
		m.Refresh()
	}
	return m.exchangeMessage(conn.out), nil
}

func (m *Membership) exchangeMessage(list []byte) exchangeMessage {
	m.mu.Lock()
	defer m.mu.Unlock()
	msg := exchangeMessage{append(m.detector.reachable(), m.net.ID()), m.detector.leavers(), list}
	if m.leaving {
		msg.Leaving = append(msg.Leaving, m.net.ID())
	}
	return msg
}

// expect prepares the detector for the entries of a list, before memberlist merges it.
func (m *Membership) expect(msg exchangeMessage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range msg.Reachable {
		if id == m.net.ID() {
			continue
		}
		m.detector.expect(id, time.Now())
		if slices.Contains(msg.Leaving, id) {
			m.detector.record(id).leaving = true
		}
	}
}

// transport is memberlist's [memberlist.NodeAwareTransport].
type transport struct {
	memberlist.Transport // nil: memberlist calls the methods that take a node's name instead
	m                    *Membership
	packets              chan *memberlist.Packet
	streams              chan net.Conn
	done                 chan struct{} // closed by Shutdown
}

// serve gives memberlist a stream, unless it has been shut down.
func (t *transport) serve(conn net.Conn) bool {
	select {
	case t.streams <- conn:
		return true
	case <-t.done:
		return false
	}
}

func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	id, err := peer.Parse(to.Name)
	if err == nil {
		gossip.Send(t.m.net.RPC(), id, packet)
	}
	return time.Now(), err
}

func (t *transport) DialAddressTimeout(to memberlist.Address, _ time.Duration) (net.Conn, error) {
	m := t.m
	id, err := peer.Parse(to.Name)
	return &bufferConn{close: func() {}, roundTrip: func(list []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(m.life, exchangeTimeout)
		defer cancel()
		reply, err := exchange.Call(ctx, m.net.RPC(), id, m.exchangeMessage(list))
		m.expect(reply)
		return reply.List, err
	}}, err
}

func (*transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return dummyAddr.IP, dummyAddr.Port, nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }
func (t *transport) Shutdown() error                     { close(t.done); return nil }

// bufferConn is the connection that memberlist exchanges lists on. Each direction is a
// buffer, which travels as the request or the reply of one call.
type bufferConn struct {
	net.Conn // nil: memberlist calls no other method
	in       *bytes.Reader
	out      []byte
	// roundTrip is set at the dialling end. The first Read calls it to send out and get in.
	roundTrip func([]byte) ([]byte, error)
	close     func()
}

func (c *bufferConn) Read(p []byte) (int, error) {
	if c.in == nil {
		reply, err := c.roundTrip(c.out)
		if err != nil {
			return 0, err
		}
		c.in = bytes.NewReader(reply)
	}
	return c.in.Read(p)
}

func (c *bufferConn) Write(p []byte) (int, error) {
	c.out = append(c.out, p...)
	return len(p), nil
}

func (c *bufferConn) Close() error              { c.close(); return nil }
func (*bufferConn) RemoteAddr() net.Addr        { return dummyAddr }
func (*bufferConn) SetDeadline(time.Time) error { return nil }
