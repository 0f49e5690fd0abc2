package doctor

import (
	"net/netip"
	"slices"
)

// NAT is what lies between this machine and the members.
type NAT string

// The verdicts on a NAT.
const (
	None     NAT = "none"
	Steady   NAT = "steady"   // it shows every peer the same port
	PerPeer  NAT = "per-peer" // it shows each peer another port
	Unclear  NAT = "unclear"  // it changes the port, and only one member saw it
	Untested NAT = "untested" // no member answered over UDP
)

// classify judges by how the members saw one UDP port of a machine that has the
// addresses own. It also returns the NAT's outside address, if there is a NAT.
func classify(own []netip.Addr, port uint16, seen []netip.AddrPort) (NAT, netip.Addr) {
	if len(seen) == 0 {
		return Untested, netip.Addr{}
	}
	// Members on this side of the NAT say nothing about it.
	seen = slices.DeleteFunc(slices.Clone(seen), func(s netip.AddrPort) bool {
		return s.Addr().IsLoopback() || slices.Contains(own, s.Addr())
	})
	if len(seen) == 0 {
		return None, netip.Addr{}
	}
	// IPv4 sorts first. Views from the other family went through another NAT.
	slices.SortFunc(seen, netip.AddrPort.Compare)
	first := seen[0]
	seen = slices.DeleteFunc(seen, func(s netip.AddrPort) bool { return s.Addr().Is4() != first.Addr().Is4() })
	switch {
	case seen[len(seen)-1] != first:
		return PerPeer, first.Addr()
	case len(seen) > 1 || first.Port() == port:
		return Steady, first.Addr()
	}
	return Unclear, first.Addr()
}

// DescribeNAT puts the verdict into words.
func (r Report) DescribeNAT() string {
	behind := "It is behind a NAT at " + r.Outside + " that "
	switch r.NAT {
	case None:
		return "It is behind no NAT: the members that it reaches see its own address."
	case Steady:
		return behind + "shows every peer the same port, which allows hole punching."
	case PerPeer:
		return behind + "shows each peer another port, which defeats hole punching."
	case Unclear:
		return behind + "changes ports. Whether it allows hole punching takes a second member outside to tell."
	}
	return "Whether it is behind a NAT is unknown, as no member answered over UDP."
}
