//go:build linux

package e2e

import "testing"

func TestAFollowerOutlastsAClusterWhoseAddressIsTaken(t *testing.T) {
	t.Parallel()
	w := newWorld(t) // where no other test can take the port
	u := w.at(w.Host())
	a := u.start("a")
	b := u.join(a, "b")
	follower := u.phx("events --follow --seed " + a.Addr)
	follower.await(&follower.stdout, "node b")
	terminate(a)
	follower.await(&follower.stdout, "left")
	u.env = append(u.env, "PHX_TOKEN=the token of another cluster")
	u.start("other", "--listen", a.Addr)
	kill(b)
	follower.exits(1).says("no member answers")
}
