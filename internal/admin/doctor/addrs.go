package doctor

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/phx-grid/phx/routing/link"
)

// splitListen takes an address apart whose host and port are both optional. One
// that is malformed is left for Listen to explain.
func splitListen(addr string) (host string, port uint16) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return strings.Trim(addr, "[]"), link.DefaultPort
	}
	n, _ := strconv.ParseUint(digits, 10, 16)
	return host, uint16(n)
}

// withPort completes the addresses that name no port.
func withPort(addrs []string, port uint16) []string {
	var complete []string
	for _, addr := range addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			addr = net.JoinHostPort(strings.Trim(addr, "[]"), strconv.Itoa(int(port)))
		}
		complete = append(complete, addr)
	}
	return complete
}

// ownAddrs returns the addresses of this machine's interfaces.
func ownAddrs() []netip.Addr {
	var own []netip.Addr
	addrs, _ := net.InterfaceAddrs() // without them, every address looks translated
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

func portOf(e *link.Endpoint) uint16 {
	_, port := splitListen(e.Addr())
	return port
}
