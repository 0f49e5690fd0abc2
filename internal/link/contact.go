package link

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

// DefaultPort is the port of an address that names none.
const DefaultPort = 7470

// Contact is what a node tells others so that they can dial it.
type Contact struct {
	ID    peer.ID
	Addrs []string
	// Host is the same for nodes that share a loopback interface.
	Host uint64
	// LoopbackPort, unless zero, is where such nodes dial in place of Addrs.
	LoopbackPort uint16
}

// Contact returns how to reach an endpoint that listens.
func (e *Endpoint) Contact() Contact {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.contact
}

// Refresh looks at the interfaces again, if the contact lists theirs, and reports
// whether it has changed.
func (e *Endpoint) Refresh() bool {
	if e.Contact().LoopbackPort == 0 {
		return false
	}
	addrs := interfaceAddrs(e.bound.Port())
	e.mu.Lock()
	defer e.mu.Unlock()
	changed := !slices.Equal(addrs, e.contact.Addrs)
	e.contact.Addrs = addrs
	return changed
}

// Write appends all of c but its ID.
func (c Contact) Write(w *wire.Writer) {
	w.Word(c.Host)
	w.Uint(uint64(c.LoopbackPort))
	w.Texts(c.Addrs)
}

// ReadContact is the inverse of [Contact.Write].
func ReadContact(r *wire.Reader, id peer.ID) Contact {
	host, port := r.Word(), r.Uint()
	if port > math.MaxUint16 {
		r.Fail()
	}
	return Contact{ID: id, Host: host, LoopbackPort: uint16(port), Addrs: r.Texts()}
}

// Addr returns one address to give as a seed: the one that the endpoint is
// bound to, or the first of its contact if it listens on every interface.
func (e *Endpoint) Addr() string {
	if e.bound.Addr().IsUnspecified() {
		return e.Contact().Addrs[0]
	}
	return e.bound.String()
}

// Bound returns the address that the endpoint listens on.
func (e *Endpoint) Bound() netip.AddrPort { return e.bound }

// Candidates returns the addresses at which this process should dial c.
func (c Contact) Candidates() []string {
	if c.LoopbackPort != 0 && c.Host == thisHost() {
		return []string{joinAddr("127.0.0.1", c.LoopbackPort)}
	}
	return slices.Clone(c.Addrs)
}

func newContact(id peer.ID, bound netip.AddrPort, advertise []string) (Contact, error) {
	c := Contact{ID: id, Host: thisHost()}
	switch {
	case len(advertise) > 0:
		for _, addr := range advertise {
			host, port, err := splitAddr(addr, bound.Port())
			if err != nil || host == "" || port == 0 {
				return Contact{}, fmt.Errorf("cannot advertise %q: give a host, or host:port", addr)
			}
			c.Addrs = append(c.Addrs, joinAddr(host, port))
		}
	case bound.Addr().IsUnspecified():
		c.LoopbackPort, c.Addrs = bound.Port(), interfaceAddrs(bound.Port())
	default:
		c.Addrs = []string{bound.String()}
	}
	return c, nil
}

func interfaceAddrs(port uint16) (addrs []string) {
	for _, ip := range interfaceIPs() {
		addrs = append(addrs, netip.AddrPortFrom(ip, port).String())
	}
	return addrs
}

// addrPort returns the zero value for an address that is not an IP's.
func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// interfaceIPs returns the addresses that other machines might reach, or else the
// loopback address. IPv4 comes first, and the interface of the default route:
// the first address is the one that people are told to join.
func interfaceIPs() []netip.Addr {
	var ips []netip.Addr
	interfaces, _ := net.Interfaces() // a machine that will not tell still has loopback
	outward := defaultInterface()
	if i := slices.IndexFunc(interfaces, func(ifc net.Interface) bool { return ifc.Name == outward }); i > 0 {
		interfaces[0], interfaces[i] = interfaces[i], interfaces[0]
	}
	for _, ifc := range interfaces {
		addrs, err := ifc.Addrs()
		if err != nil || ifc.Flags&net.FlagRunning == 0 {
			continue
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				ips = append(ips, prefix.Addr())
			}
		}
	}
	if len(ips) == 0 {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return ips
}

// defaultInterface names the interface of the default IPv4 route, on Linux.
func defaultInterface() string {
	table, _ := os.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return fields[0]
		}
	}
	return ""
}

// thisHost names the running kernel and the network namespace. Where the system
// tells neither, the host name and the addresses stand in for them.
var thisHost = sync.OnceValue(func() uint64 {
	name, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil || len(name) == 0 {
		hostname, _ := os.Hostname()
		name = fmt.Append(name, hostname, interfaceIPs())
	}
	sum := sha256.Sum256(append(name, namespace...))
	return binary.LittleEndian.Uint64(sum[:])
})

// splitAddr parses host:port, or a host alone, which gets the port fallback.
func splitAddr(addr string, fallback uint16) (host string, port uint16, err error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(addr, "["), "]")
	// To netip, "]:1" can be the end of a zone.
	if _, err := netip.ParseAddr(bare); (err == nil || !strings.Contains(addr, ":")) && !strings.ContainsAny(bare, "[]") {
		return bare, fallback, nil
	}
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not an address: give host:port", addr)
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("%q is not an address: the port must be a number up to 65535", addr)
	}
	return host, uint16(n), nil
}

func joinAddr(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
