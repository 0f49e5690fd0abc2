package link

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/phx-grid/phx/routing/peer"
)

// Contact is what a node tells others so that they can dial it.
type Contact struct {
	_     struct{} `cbor:",toarray"` // it has to fit in a member's metadata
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
			host, port, err := SplitAddr(addr, bound.Port())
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

// thisHost names the running kernel and the network namespace. Where the system
// tells neither, the host name and the addresses stand in for them.
var thisHost = sync.OnceValue(func() uint64 {
	name, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil || len(name) == 0 {
		hostname, _ := os.Hostname()
		name = fmt.Append(name, hostname, InterfaceIPs())
	}
	sum := sha256.Sum256(append(name, namespace...))
	return binary.LittleEndian.Uint64(sum[:])
})
