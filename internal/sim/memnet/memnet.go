// Package memnet is a network in memory, for tests that run real goroutines. Its hosts
// have names, and any pair of them can be cut apart (memnet.go). Its connections
// (conn.go) block only in ways that testing/synctest can see.
package memnet

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
)

// firstFreePort is where the search for a port begins.
const firstFreePort = 40000

// Network is a set of hosts. At first all can reach each other.
type Network struct {
	mu        sync.Mutex
	changed   *sync.Cond // for listeners
	hosts     map[string]*Host
	listeners map[string]*listener
	paths     map[[2]string]*path
	walled    map[string]bool
}

// path is the way between two hosts.
type path struct {
	cut, stalled bool
	conns        map[*conn]bool
}

// New returns a network with no hosts.
func New() *Network {
	n := &Network{hosts: map[string]*Host{}, listeners: map[string]*listener{}, paths: map[[2]string]*path{}, walled: map[string]bool{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

func (n *Network) path(a, b string) *path {
	key := [2]string{min(a, b), max(a, b)}
	if n.paths[key] == nil {
		n.paths[key] = &path{conns: map[*conn]bool{}}
	}
	return n.paths[key]
}

func (n *Network) change(a, b string, f func(*path)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f(n.path(a, b))
}

// Break resets the connections between two hosts, and loses what is under way.
// They can connect again.
func (n *Network) Break(a, b string) { n.change(a, b, (*path).reset) }

// Cut is Break, and refuses new connections until [Network.Heal].
func (n *Network) Cut(a, b string) {
	n.change(a, b, func(p *path) {
		p.cut = true
		p.reset()
	})
}

// Stall holds up everything between two hosts in silence, until [Network.Heal].
func (n *Network) Stall(a, b string) { n.change(a, b, func(p *path) { p.stalled = true }) }

// Wall puts a host behind a firewall: it can still dial, but cannot be dialled.
func (n *Network) Wall(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.walled[name] = true
}

// Heal undoes Cut and Stall.
func (n *Network) Heal(a, b string) {
	n.change(a, b, func(p *path) {
		p.cut, p.stalled = false, false
		for c := range p.conns {
			c.in.changed.Broadcast()
		}
	})
}

func (p *path) reset() {
	for c := range p.conns {
		c.in.fail(syscall.ECONNRESET)
	}
}

// Host is one machine's view of the network.
type Host struct {
	network *Network
	name    string
	ip      netip.Addr
}

// Host returns the host with a name, and makes it if need be. Its address is one
// of the loopback range, which is harmless if it leaks to a real socket.
func (n *Network) Host(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hosts[name] == nil {
		i := len(n.hosts) + 1
		n.hosts[name] = &Host{n, name, netip.AddrFrom4([4]byte{127, 77, byte(i >> 8), byte(i)})}
	}
	return n.hosts[name]
}

// Listen binds the port of addr, or any for port 0, on the host's own address.
func (h *Host) Listen(addr string) (net.Listener, error) {
	_, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, err
	}
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	at := netip.AddrPortFrom(h.ip, uint16(port))
	for free := uint16(firstFreePort); port == 0 && (at.Port() == 0 || n.listeners[at.String()] != nil); free++ {
		at = netip.AddrPortFrom(h.ip, free)
	}
	if n.listeners[at.String()] != nil {
		return nil, syscall.EADDRINUSE
	}
	l := &listener{host: h, addr: net.TCPAddrFromAddrPort(at)}
	n.listeners[at.String()] = l
	return l, nil
}

// Dial connects to a listener.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[addr]
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	p := n.path(h.name, l.host.name)
	if p.cut || n.walled[l.host.name] {
		return nil, syscall.EHOSTUNREACH
	}
	here := &net.TCPAddr{IP: h.ip.AsSlice()}
	there, back := newPipe(&n.mu), newPipe(&n.mu)
	dialled := &conn{mu: &n.mu, path: p, in: back, out: there, local: here, remote: l.addr}
	accepted := &conn{mu: &n.mu, path: p, in: there, out: back, local: l.addr, remote: here}
	p.conns[dialled], p.conns[accepted] = true, true
	l.backlog = append(l.backlog, accepted)
	n.changed.Broadcast()
	return dialled, nil
}

type listener struct {
	host    *Host
	addr    net.Addr
	backlog []*conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, net.ErrClosed
		}
		n.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if !l.closed {
		l.closed = true
		delete(n.listeners, l.addr.String())
		for _, c := range l.backlog {
			c.close()
		}
		l.backlog = nil
		n.changed.Broadcast()
	}
	return nil
}
