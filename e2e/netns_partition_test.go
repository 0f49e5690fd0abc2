//go:build linux

package e2e

import (
	"net/netip"
	"testing"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

func TestOnlyTheDriversSideOfAPartitionGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want, u := withBrakedJob(t)
	w.user = u
	wan := w.Switch(internet)
	near, far := wan.Host(10), wan.Host(20)
	// The far side is the larger, and has the oldest node.
	nodes := w.startAll(seat{"far1", far, netip.Addr{}}, seat{"far2", far, far.Addr()}, seat{"far3", far, far.Addr()}, seat{"near", near, far.Addr()})
	cutOff, o := nodes[:3], nodes[3].observer()
	j := w.at(near).solveAlone(want.flags + oftenFlags + " --out x.mtx --min-nodes 4 --seed " + nodes[3].Addr)
	j.worksOn(o, nodes...)
	j.says("first checkpoint")

	near.Firewall("ip saddr " + far.Addr().String() + " drop")
	far.Firewall("ip saddr " + near.Addr().String() + " drop")
	j.says("work resumes")
	// With its own worker gone, the job can end only if the far side returns to it.
	terminate(nodes[3])
	for _, n := range cutOff {
		j.waitsFor(n.observer(), inspect.AwayDriver)
	}
	w.user.hasOnly()

	near.Firewall()
	far.Firewall()
	j.says("is back")
	if r := j.result(); r.Digest != want.digest {
		t.Errorf("digest %s, but an undisturbed run gives %s", r.Digest, want.digest)
	}
	w.user.hasSolution("x.mtx", want)
	allMeet(cutOff...)
}
