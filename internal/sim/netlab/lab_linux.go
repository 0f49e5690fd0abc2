package netlab

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
)

// Available says what keeps this process from building labs, if anything does.
func Available() error {
	for _, tool := range []string{"ip", "tc", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("%s is missing: install iproute2 and nftables", tool)
		}
	}
	ns, err := newNamespace()
	if err != nil {
		return fmt.Errorf("cannot make a network namespace, which takes root: %w", err)
	}
	return ns.file.Close()
}

// Lab is a network and what runs on it. It belongs to one goroutine.
type Lab struct {
	fail     func(error)
	cleanups []func()
}

// New returns an empty lab. A lab that is broken is of no use, so its methods
// return no errors, but call fail, which must not return.
func New(fail func(error)) *Lab { return &Lab{fail: fail} }

// Must fails the lab unless err is nil.
func (l *Lab) Must(err error) {
	if err != nil {
		l.fail(err)
	}
}

// OnClose has Close call f, before those that were given earlier.
func (l *Lab) OnClose(f func()) { l.cleanups = append(l.cleanups, f) }

// Close lets go of the namespaces. Each ends with its last process.
func (l *Lab) Close() {
	for _, f := range slices.Backward(l.cleanups) {
		f()
	}
	l.cleanups = nil
}

// Switch is a subnet whose hosts all reach each other.
type Switch struct {
	// MTU is that of the hosts that are plugged in from now on.
	MTU int

	box    *Host
	subnet netip.Prefix
	ports  int
}

// Switch returns a switch for a subnet, such as "10.0.0.0/24" or "2001:db8::/64".
func (l *Lab) Switch(subnet string) *Switch {
	s := &Switch{MTU: 1500, box: l.Host(), subnet: netip.MustParsePrefix(subnet)}
	s.box.ip("link add name bridge up type bridge mcast_snooping 0")
	return s
}

// Addr returns the subnet's nth address.
func (s *Switch) Addr(n int) netip.Addr {
	addr := s.subnet.Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}

// Host returns a new host at the subnet's nth address. Its default route leads
// to the first, and if nobody is there, what it sends that way gets nowhere.
func (s *Switch) Host(n int) *Host {
	h := s.box.lab.Host()
	h.Plug(s, n)
	if n != 1 {
		h.ip("route add default via " + s.Addr(1).String())
	}
	return h
}

// Trunk is a slow cable between two switches.
type Trunk struct {
	box  *Host
	name string
}

// Extend returns another switch for the same subnet, joined to s by a trunk that is
// throttled in each direction. So a host's address says nothing of its side.
func (s *Switch) Extend(megabits int) (*Switch, Trunk) {
	far := s.box.lab.Switch(s.subnet.String())
	s.ports++
	name := fmt.Sprint("t", s.ports)
	s.box.ip(fmt.Sprintf("link add name %s up master bridge type veth peer name up0 netns %s", name, far.box.ns.path()))
	far.box.ip("link set dev up0 up master bridge")
	s.box.lab.Must(s.box.ns.do(func() error { return awaitCarrier(name) }))
	s.box.throttle(name, megabits)
	far.box.throttle("up0", megabits)
	return far, Trunk{s.box, name}
}

// Carried returns the bytes that have crossed in both directions, with their headers.
func (t Trunk) Carried() int64 {
	received, sent := t.box.counters(t.name)
	return received + sent
}

// Mapping is how a NAT picks its outside ports.
type Mapping string

const (
	// KeepPorts keeps the inside port if it is free, and shows every peer the same.
	KeepPorts Mapping = "masquerade"
	// RandomPorts picks a new port for each peer, which defeats hole punching.
	RandomPorts Mapping = "masquerade fully-random"
)

// NAT returns a new subnet, and its router at the nth address of s. The router
// lets in only replies, and the ports that [Host.ForwardPort] opens.
func (s *Switch) NAT(n int, subnet string, mapping Mapping) (inside *Switch, router *Host) {
	inside, router = s.box.lab.Switch(subnet), s.Host(n)
	inside.MTU = s.MTU
	router.Plug(inside, 1)
	router.set("net/ipv4/ip_forward", "1")
	// Without the input rule, a punch that comes early is tracked as a connection
	// to the router itself, and takes the port that the host inside needs.
	router.nft(`table ip nat {
		chain prerouting { type nat hook prerouting priority dstnat; }
		chain postrouting { type nat hook postrouting priority srcnat; oifname eth0 ` + string(mapping) + `; }
		chain input { type filter hook input priority filter; iifname eth0 ct state new drop; }
		chain forward {
			type filter hook forward priority filter
			ct status dnat accept
			iifname eth0 ct state new drop
		}
	}`)
	return inside, router
}
