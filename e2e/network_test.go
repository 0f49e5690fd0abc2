//go:build unix

package e2e

import (
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

func TestSolvesOverQUICAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a", "--links", "quic")
	b := u.join(a, "b", "--links", "shm,quic")
	if r := u.solve(a, "--n 1500 --min-nodes 2 --links quic").passes(); len(r.Nodes) != 2 {
		t.Errorf("%+v worked, want a and b", r.Nodes)
	}
	for _, m := range decode[statusResult](u.phx("status --json --seed", a.Addr).exits(0)).Members {
		if m.Name == "b" && m.Link != "quic" {
			t.Errorf("the link to b is %q", m.Link)
		}
	}
	terminate(a, b)
}

// Every node advertises a dead port, so the only links are those to the seeds:
// the chain a-b-c-d, with the driver hanging on a.
func TestSolvesAlongAChain(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	dead := deadPort(t)
	names := []string{"a", "b", "c", "d"}
	flags := []string{"--advertise", dead, "--links", "tcp"}
	chain := []*node{u.start(names[0], flags...)}
	for i, name := range names[1:] {
		chain = append(chain, u.join(chain[i], name, flags...))
	}
	inChain := func(s control.Status) bool {
		return len(s.Members) == len(names) && !slices.ContainsFunc(s.Members, func(m control.Member) bool {
			return m.Hops == nil || *m.Hops != slices.Index(names, m.Name) || (m.Link == "relay") != (*m.Hops > 1)
		})
	}
	o := chain[0].observer()
	o.until("routes along the chain", inChain)

	const system = "--n 2000 --row-classes 2"
	r := u.solve(chain[0], system+" --min-nodes 4", flags...).passes()
	if want := u.solveAlone(system).passes().Digest; r.Digest != want {
		t.Errorf("digest %s, but %s on one node", r.Digest, want)
	}
	for _, name := range names {
		if r.node(name).Tasks == 0 {
			t.Errorf("%s did no work", name)
		}
	}
	o.until("the same chain after the job", inChain)

	// The request travels three hops, and the goodbye comes back.
	u.phx("leave d --seed", chain[0].Addr).exits(0)
	chain[3].exits(0)
}
