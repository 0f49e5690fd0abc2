//go:build linux

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/doctor"
	"github.com/phx-grid/phx/internal/sim/netlab"
)

// clinic is a cluster to examine hosts against: hub and open can be dialled, and
// shut can only dial out.
type clinic struct {
	*world
	wan *netlab.Switch
}

func inClinic(test func(clinic)) func(*world) {
	return func(w *world) {
		wan := w.Switch(internet)
		seed := wan.Addr(10)
		w.startAll(
			seat{"hub", wan.Host(10), netip.Addr{}}, seat{"open", wan.Host(11), seed},
			seat{"shut", filtered(wan.Host(12), outboundOnly), seed})
		test(clinic{w, wan})
	}
}

// examine demands the NAT, the findings for an open member and for the shut one,
// each as "out in path", and phrases of the advice.
func (c clinic) examine(h *netlab.Host, flags string, nat doctor.NAT, open, shut string, phrases ...string) doctor.Report {
	c.t.Helper()
	r := decode[doctor.Report](c.at(h).phx("doctor --json "+flags+" --seed", c.wan.Addr(10).String()).exits(0))
	var got []string
	for _, m := range r.Members {
		got = append(got, fmt.Sprint(m.Name, " ", m.Out, m.In, " ", m.Path))
	}
	if want := []string{"hub " + open, "open " + open, "shut " + shut}; r.NAT != nat || !slices.Equal(got, want) {
		c.t.Errorf("NAT %s and %q, want %s and %q", r.NAT, got, nat, want)
	}
	for _, phrase := range phrases {
		if advice := strings.Join(r.Advice, "\n"); !strings.Contains(advice, phrase) {
			c.t.Errorf("the advice lacks %q:\n%s", phrase, advice)
		}
	}
	return r
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	const outOnly = "[tcp quic] [] direct"
	inWorlds(t, map[string]func(*world){
		"open": inClinic(func(c clinic) {
			c.examine(c.wan.Host(20), "", doctor.None, "[tcp quic] [tcp quic] direct", "[] [tcp quic] direct", "nothing to open")
		}),
		"firewall": inClinic(func(c clinic) {
			c.examine(filtered(c.wan.Host(20), outboundOnly), "", doctor.None, outOnly, "[] [] punched", "hole punch", "Open TCP port 7470")
		}),
		"NAT": inClinic(func(c clinic) {
			c.examine(behindNAT(c.wan, 20, netlab.KeepPorts), "", doctor.Steady, outOnly, "[] [] punched", "NAT at 198.51.100.20")
		}),
		"TCP blocked": inClinic(func(c clinic) {
			c.examine(filtered(c.wan.Host(20), noTCP), "", doctor.None, "[quic] [quic] direct", "[] [quic] direct", "Only UDP passes to hub, open and shut")
		}),
		"UDP blocked, and a node running": inClinic(openingThePortHelps),
		"NAT with random ports":           inClinic(forwardingThePortHelps),
	})
}

func openingThePortHelps(c clinic) {
	h := filtered(c.wan.Host(20), noUDP, outboundOnly)
	c.start(seat{"here", h, c.wan.Addr(10)})
	r := c.examine(h, "", doctor.Untested, "[tcp] [] direct", "[] [] relayed", "shut to be relayed", "Open TCP port 7470", "Let UDP")
	if r.Node != "here" {
		c.t.Errorf("it examined %q, want the running node", r.Node)
	}
	h.Firewall("tcp dport 7470 accept", noUDP, outboundOnly)
	c.examine(h, "", doctor.Untested, "[tcp] [tcp] direct", "[] [tcp] direct", "nothing to open")
}

// forwardingThePortHelps follows the advice step by step, to a direct path.
func forwardingThePortHelps(c clinic) {
	const outOnly, advertise = "[tcp quic] [] direct", "--advertise 198.51.100.20:7470"
	inside, router := c.wan.NAT(20, "10.0.0.0/24", netlab.RandomPorts)
	h := inside.Host(2)
	c.examine(h, "", doctor.PerPeer, outOnly, "[] [] relayed", "forward TCP port 7470", advertise)
	router.ForwardPort(7470, h)
	c.examine(h, "", doctor.PerPeer, outOnly, "[] [] relayed", "already forwards", advertise)

	here := c.start(seat{"here", h, c.wan.Addr(10)}, strings.Fields(advertise)...)
	if got := decode[pingResult](here.user.phx("ping shut --json --seed", here.Addr).exits(0)); got.Hops != 1 {
		c.t.Errorf("after following the advice: %+v", got)
	}
}
