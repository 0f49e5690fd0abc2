// Package doctor finds out how this machine can connect to a cluster, and what
// would make its paths direct.
//
// [Examine] measures (examine.go). The verdicts (nat.go) and the advice
// (advice.go) are pure functions of what it found.
package doctor

import (
	"net/netip"
	"slices"

	"github.com/phx-grid/phx/routing/link"
)

// Report is what a doctor has found.
type Report struct {
	// Port is the one that members were asked to dial, and Addrs is where.
	Port  uint16   `json:"port"`
	Addrs []string `json:"addrs"`
	// Node is the member that has the port, if one runs on this machine.
	Node string `json:"node,omitempty"`
	NAT  NAT    `json:"nat"`
	// Outside is the address that members see, if a NAT translates it.
	Outside string `json:"outside,omitempty"`
	// Forwarded tells that the NAT passes Port on to this machine.
	Forwarded bool     `json:"forwarded"`
	Members   []Member `json:"members"`
	// Advice is in whole sentences, the most important first.
	Advice []string `json:"advice"`
}

// Member is what passes between this machine and one member.
type Member struct {
	ID    string   `json:"id"`
	Name  string   `json:"name"`
	Addrs []string `json:"addrs"`
	// Out is how this machine can dial the member, and In how it can dial back.
	Out []link.Kind `json:"out"`
	In  []link.Kind `json:"in"`
	// Silent tells that the member did not report, so In is unknown.
	Silent bool `json:"silent"`
	Path   Path `json:"path"`

	seen netip.AddrPort // how it sees this machine, if QUIC reaches it
}

// Path is how a node on this machine can expect to talk to a member.
type Path string

const (
	// Direct is certain: one of the two can dial the other.
	Direct Path = "direct"
	// Punched is direct if the member's side allows a hole punch as this side
	// does, and otherwise relayed.
	Punched Path = "punched"
	// Relayed means that neither can dial the other, and that this side has shown
	// no way to punch.
	Relayed Path = "relayed"
)

func (m Member) uses(kind link.Kind) bool {
	return slices.Contains(m.Out, kind) || slices.Contains(m.In, kind)
}

// judge fills in the paths and the advice.
func (r *Report) judge() {
	for i := range r.Members {
		switch m := &r.Members[i]; {
		case len(m.Out)+len(m.In) > 0:
			m.Path = Direct
		case r.NAT == Untested || r.NAT == PerPeer:
			m.Path = Relayed
		default:
			m.Path = Punched
		}
	}
	r.Advice = r.advise()
}
