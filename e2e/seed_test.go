//go:build unix

package e2e

import "testing"

func TestCommandsOutliveTheirSeed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	b := u.join(a, "b")
	u.env = append(u.env, "PHX_SEED="+a.Addr)
	u.phx("status").exits(0)
	u.phx("leave a").exits(0)
	a.exits(0)

	// Each command learns of the newcomers, so the whole cluster may be replaced.
	c := u.join(b, "c")
	u.phx("run lu --n 100 --listen " + loopback).exits(0).says("using " + b.Addr)
	kill(b)
	u.phx("status").exits(0).says("using " + c.Addr)
	kill(c)
	u.phx("status").fails(1, a.Addr)
}
