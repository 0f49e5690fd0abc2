//go:build unix

package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// rendezvous starts one, for a user who has no token.
func rendezvous(t *testing.T, listen string, flags ...string) *node {
	t.Helper()
	u := newUser(t)
	return u.member(u.phx("rendezvous --json --listen "+listen, flags...))
}

func named(r *node, cluster string) string { return " --dht " + r.Addr + " --cluster " + cluster }

func (u *user) joinByName(r *node, cluster, name string, flags ...string) *node {
	u.t.Helper()
	return u.member(u.spawnNode("join"+named(r, cluster), name, flags))
}

func TestClusterOutlivesItsFoundersByName(t *testing.T) {
	t.Parallel()
	r, u := rendezvous(t, loopback), newUser(t)
	a := u.member(u.spawnNode("start"+named(r, "lab"), "a", nil)) // makes the token
	if out := a.stdout.String(); !strings.Contains(out, "phx join"+named(r, "lab")) {
		t.Errorf("the join line does not go by name: %s", out)
	}
	b := u.joinByName(r, "lab", "b")
	terminate(a)
	c := u.joinByName(r, "lab", "c")
	c.observer().idleWith("b", "c")
	u.phx("leave b" + named(r, "lab")).exits(0)
	b.exits(0)

	u.solveAlone("--n 300 --listen " + loopback + named(r, "lab")).passes()
	c.observer().idleWith("c") // it hears the driver's goodbye in its own time
	members := decode[statusResult](u.phx("status --json" + named(r, "lab")).exits(0)).Members
	if len(members) != 1 || members[0].Name != "c" {
		t.Errorf("the members are %+v, want c alone", members)
	}
	terminate(r)
	if log := r.stderr.String(); log != "" {
		t.Errorf("the rendezvous printed %q", log)
	}
}

func TestSimultaneousJoinsByName(t *testing.T) {
	t.Parallel()
	first, u := rendezvous(t, loopback), newUser(t, ownToken(t))
	both := []*node{first, rendezvous(t, loopback, "--dht", first.Addr)}
	names := []string{"a", "b", "c", "d", "e", "f"}
	var started []*process
	for i, name := range names {
		started = append(started, u.spawnNode("join"+named(both[i%2], "lab"), name, nil))
	}
	for _, p := range started {
		u.member(p).observer().idleWith(names...)
	}
}

func TestRendezvousRestarts(t *testing.T) {
	t.Parallel()
	r, u := rendezvous(t, sparePort(t)), newUser(t, ownToken(t))
	a := u.joinByName(r, "lab", "a")
	r.signal(syscall.SIGKILL)
	<-r.exited
	b := u.spawnNode("join --seed-wait 1m"+named(r, "lab"), "b", nil)
	b.await(&b.stderr, "waiting for")
	rendezvous(t, r.Addr)
	u.member(b).observer().idleWith("a", "b")
	a.observer().idleWith("a", "b")
}

func TestNamesStayApartWhenAnAddressIsReused(t *testing.T) {
	t.Parallel()
	r, u := rendezvous(t, loopback), newUser(t, ownToken(t))
	old := u.joinByName(r, "red", "old", "--listen", sparePort(t))
	old.signal(syscall.SIGKILL)
	<-old.exited
	blue := u.joinByName(r, "blue", "blue", "--listen", old.Addr)
	u.joinByName(r, "red", "red").observer().idleWith("red")
	blue.observer().idleWith("blue")
}

func TestJoinerWaitsForItsSeed(t *testing.T) {
	t.Parallel()
	u, seed := newUser(t, ownToken(t)), sparePort(t)
	early := u.spawnNode("join --seed-wait 1m --seed "+seed, "early", nil)
	early.await(&early.stderr, "waiting for a seed at "+seed)
	u.start("late", "--listen", seed)
	u.member(early).observer().idleWith("early", "late")
}

func TestBadRendezvousInput(t *testing.T) {
	t.Parallel()
	r, u, dead := rendezvous(t, loopback), newUser(t, ownToken(t)), deadPort(t)
	u.phx("join --seed-wait 0 --cluster lab --listen", loopback, "--dht", dead).fails(1, dead, "refused", "`phx rendezvous`")
	u.phx("status --cluster lab --dht", dead).fails(1, dead, "`phx rendezvous`")
	u.phx("join --cluster lab").fails(2, "--dht")
	u.phx("rendezvous --listen", r.Addr).fails(1, r.Addr, "in use")
	newUser(t).spawnNode("join"+named(r, "lab"), "a", nil).fails(1, "no cluster token", "`phx token`")
	u.phx("status"+named(r, "absent")).fails(1, `"absent"`, "token")
}
