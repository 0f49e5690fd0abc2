package netlab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Host is a machine. Its interfaces are eth0, eth1 and so on.
type Host struct {
	lab   *Lab
	ns    namespace
	addrs []netip.Prefix // by interface
}

// Host returns a new host that has only its loopback interface.
func (l *Lab) Host() *Host {
	ns, err := newNamespace()
	l.Must(err)
	l.OnClose(func() { ns.file.Close() })
	h := &Host{lab: l, ns: ns}
	// Checking for duplicates would keep IPv6 addresses out of use for a second.
	h.set("net/ipv6/conf/default/accept_dad", "0")
	h.set("net/ipv4/conf/default/promote_secondaries", "1")
	h.ip("link set lo up")
	return h
}

// Lab returns the lab that the host is in.
func (h *Host) Lab() *Lab { return h.lab }

// Addr returns the address of eth0, or the loopback address if there is none.
func (h *Host) Addr() netip.Addr {
	if len(h.addrs) == 0 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return h.addrs[0].Addr()
}

// Plug gives the host another interface, with the nth address of s.
func (h *Host) Plug(s *Switch, n int) {
	name, addr := fmt.Sprint("eth", len(h.addrs)), netip.PrefixFrom(s.Addr(n), s.subnet.Bits())
	h.addrs = append(h.addrs, addr)
	s.ports++
	s.box.ip(fmt.Sprintf("link add name port%d up mtu %d master bridge type veth peer name %s mtu %[2]d netns %[4]s",
		s.ports, s.MTU, name, h.ns.path()))
	h.ip(fmt.Sprintf("address add %s dev %s", addr, name), "link set "+name+" up")
	h.lab.Must(h.ns.do(func() error { return awaitCarrier(name) }))
}

// Renumber replaces the address of eth0 with another of the same subnet.
func (h *Host) Renumber(addr netip.Addr) {
	old := h.addrs[0]
	h.addrs[0] = netip.PrefixFrom(addr, old.Bits())
	h.ip(fmt.Sprintf("address add %s dev eth0", h.addrs[0]), fmt.Sprintf("address del %s dev eth0", old))
}

// Firewall replaces the host's filter with nftables rules for incoming packets.
// What no rule drops is let in, and so is everything on loopback.
func (h *Host) Firewall(rules ...string) {
	h.nft(`table inet firewall; delete table inet firewall
	table inet firewall { chain input {
		type filter hook input priority filter
		iif lo accept
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
		` + strings.Join(rules, "\n") + `
	}; }`)
}

// Unplug drops every packet to and from the host, and tells neither end.
func (h *Host) Unplug() {
	h.nft(`table inet unplugged {
		chain input { type filter hook input priority filter; iif != lo drop; }
		chain output { type filter hook output priority filter; oif != lo drop; }
	}`)
}

// Replug undoes [Host.Unplug].
func (h *Host) Replug() { h.nft("delete table inet unplugged") }

// ForwardPort has the router of a [Switch.NAT] pass a TCP port on to a host inside.
func (h *Host) ForwardPort(port int, to *Host) {
	h.nft(fmt.Sprintf("add rule ip nat prerouting iifname eth0 tcp dport %d dnat to %s", port, to.Addr()))
}

// Throttle limits what the host sends on each interface, or on loopback if it
// has no other. Up to 50 ms of packets queue, and the rest are dropped.
func (h *Host) Throttle(megabits int) {
	for i := range h.addrs {
		h.throttle(fmt.Sprint("eth", i), megabits)
	}
	if len(h.addrs) == 0 {
		h.throttle("lo", megabits)
	}
}

func (h *Host) throttle(name string, megabits int) {
	h.run(fmt.Sprintf("qdisc replace dev %s root tbf rate %dmbit burst 128k latency 50ms", name, megabits), "tc", "-batch", "-")
}

// Sent returns the bytes that have left eth0, with their headers.
func (h *Host) Sent() int64 {
	_, sent := h.counters("eth0")
	return sent
}

func (h *Host) counters(name string) (received, sent int64) {
	h.lab.Must(h.ns.do(func() error {
		table, err := os.ReadFile("/proc/thread-self/net/dev")
		if err != nil {
			return err
		}
		_, row, _ := strings.Cut(string(table), " "+name+":")
		var skip int64
		_, err = fmt.Sscan(row, &received, &skip, &skip, &skip, &skip, &skip, &skip, &skip, &sent)
		return err
	}))
	return received, sent
}

// Do calls f on the host. The sockets and processes that f makes are there, but not
// those of goroutines that it starts.
func (h *Host) Do(f func() error) error { return h.ns.do(f) }

// Start starts a command on the host. It is killed if this process ends.
func (h *Host) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	return h.ns.do(cmd.Start)
}

// Dial connects from the host, over TCP. It takes no host names, as the resolver
// would run outside the lab.
func (h *Host) Dial(ctx context.Context, addr string) (conn net.Conn, err error) {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	err = h.ns.do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", to.String())
		return err
	})
	return conn, err
}

// Listen binds a TCP port of the host.
func (h *Host) Listen(addr string) (l net.Listener, err error) {
	err = h.ns.do(func() (err error) {
		l, err = net.Listen("tcp", addr)
		return err
	})
	return l, err
}

func (h *Host) ip(commands ...string) { h.run(strings.Join(commands, "\n"), "ip", "-batch", "-") }

func (h *Host) nft(script string) { h.run(script, "nft", "-f", "-") }

func (h *Host) run(script, tool string, args ...string) {
	h.lab.Must(h.ns.do(func() error {
		cmd := exec.Command(tool, args...)
		cmd.Stdin = strings.NewReader(script + "\n")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s\n%s", tool, err, script, out)
		}
		return nil
	}))
}

func (h *Host) set(sysctl, value string) {
	h.lab.Must(h.ns.do(func() error { return os.WriteFile("/proc/sys/"+sysctl, []byte(value), 0) }))
}

// awaitCarrier waits for the kernel to report an interface as running, which it
// may put off for a second. A node advertises only such interfaces.
func awaitCarrier(name string) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if ifc, err := net.InterfaceByName(name); err != nil || ifc.Flags&net.FlagRunning != 0 {
			return err
		}
	}
	return fmt.Errorf("%s does not come up", name)
}
