//go:build unix

package e2e

import (
	"regexp"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

// The ends advertise a dead port, so they can talk only through the middle.
func TestPathsAreExplained(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	flags := []string{"--advertise", deadPort(t), "--links", "tcp"}
	middle := u.start("middle")
	left := u.join(middle, "left", flags...)
	u.join(middle, "right", flags...)
	left.observer().idleWith("left", "middle", "right")

	prints := func(line string, patterns ...string) {
		t.Helper()
		out := u.phx(line + " --seed " + left.Addr).exits(0).stdout.String()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out) {
				t.Errorf("phx %s printed no %q:\n%s", line, pattern, out)
			}
		}
	}
	prints("ping right", `left -> middle -> right: 2 hops, relayed, round trip \d+\.\d+ ms`, "phx doctor")
	prints("ping middle", "left -> middle: 1 hop over tcp")
	prints("ping left --json", `"hops":0,"path":\["left"\]`)
	prints("routes", "Routes from left", `middle +\w{8} +1 +tcp +- +backbone`, `right +\w{8} +2 +relay +middle`)
	prints("doctor --listen "+loopback, "behind no NAT", `left +TCP +TCP +direct`, `middle +TCP, UDP +TCP, UDP +direct`, `right +no +TCP +direct`)

	routes := decode[control.Routes](u.phx("routes --json --seed", left.Addr).exits(0))
	if routes.From != "left" || len(routes.Routes) != 2 || routes.Routes[1].Via != "middle" {
		t.Errorf("got %+v, want a route from left to right via middle", routes)
	}
	u.phx("ping nobody --seed", left.Addr).fails(1, `no member is named "nobody"`)
	newUser(t, "PHX_TOKEN=another").phx("doctor --listen "+loopback+" --seed", left.Addr).fails(1, "does not accept the token")
}
