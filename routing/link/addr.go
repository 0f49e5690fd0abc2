package link

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// DefaultPort is the port of an address that names none.
const DefaultPort = 7470

// SplitAddr parses host:port, or a host alone, which gets the port fallback.
func SplitAddr(addr string, fallback uint16) (host string, port uint16, err error) {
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

func interfaceAddrs(port uint16) (addrs []string) {
	for _, ip := range InterfaceIPs() {
		addrs = append(addrs, netip.AddrPortFrom(ip, port).String())
	}
	return addrs
}

// addrPort returns the zero value for an address that is not an IP's.
func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// InterfaceIPs returns the addresses that other machines might reach, or else the
// loopback address. IPv4 comes first, and the interface of the default route:
// the first address is the one that people are told to join.
func InterfaceIPs() []netip.Addr {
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
