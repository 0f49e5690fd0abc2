//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type copyOutcome struct {
	Bytes   int
	SHA256  string
	Members []struct{ Name, State, Path, Error string }
}

// states returns "name:state" for each member.
func (o copyOutcome) states() string {
	var states []string
	for _, m := range o.Members {
		states = append(states, m.Name+":"+m.State)
	}
	return strings.Join(states, " ")
}

// elsewhere returns the user in another home folder, with the same token.
func (u *user) elsewhere() *user {
	other := *u
	other.home = u.t.TempDir()
	other.env = append(slices.Clone(u.env), "HOME="+other.home)
	return &other
}

func TestCopyReachesTheChosenMembers(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a") // it shares the source's folder
	far := u.elsewhere()
	b, c := far.join(a, "b", "--label", "disk=big"), far.join(a, "c", "--label", "disk=big")
	d := u.elsewhere().join(a, "d", "--no-exec")
	a.observer().idleWith("a", "b", "c", "d")
	content := strings.Repeat("#!/bin/sh\n", 100_000)
	u.writeFile("tool", content)
	if err := os.Chmod(u.path("tool"), 0o750); err != nil {
		t.Fatal(err)
	}
	cp := "cp --seed " + a.Addr

	got := decode[copyOutcome](u.phx(cp + " --json tool .").exits(1))
	// Either of the two that share a folder may be the one that writes.
	if s := got.states(); s != "a:present b:written c:present d:failed" && s != "a:present b:present c:written d:failed" {
		t.Errorf("the members' states are %s", s)
	}
	if got.Bytes != len(content) || got.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(content))) || !strings.Contains(got.Members[3].Error, "--no-exec") {
		t.Errorf("the result is %+v", got)
	}
	info, err := os.Stat(far.path("tool"))
	if err != nil || info.Mode() != 0o750 || far.readFile("tool") != content || u.readFile("tool") != content {
		t.Errorf("the copy or the source is wrong: %v, %v", info, err)
	}

	out := u.phx(cp + " --where disk=big --on b,d tool ~/new/bin/").exits(0).stdout.String()
	if !strings.HasPrefix(out, "on b: wrote ") || !strings.Contains(out, "is on 1 of 1 members") || far.readFile("new/bin/tool") != content {
		t.Errorf("it printed %q", out)
	}
	if left, _ := filepath.Glob(far.path(".phx*")); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}

	u.phx(cp+" nothing x").fails(1, "cannot read nothing", "no such file")
	u.phx(cp+" . x").fails(1, "is a folder")
	u.phx(cp+" tool").fails(2, "two arguments")
	u.phx(cp+" tool n1:/tmp/").fails(2, "--on n1")
	u.phx(cp+" tool b:dst/").fails(2, "--on b")

	far.writeFile("odd:name", "local")
	far.phx(cp + " --on a odd:name .").exits(0)
	u.phx(cp + " -r b:new fetched").exits(0)
	u.phx(cp + " -r --where disk=big fetched again").exits(0)
	if got := decode[copyOutcome](u.phx(cp + " -r --json :again/bin all").exits(1)); got.states() != "a:failed b:written c:written d:failed" || got.Bytes != 2*len(content) {
		t.Errorf("the result is %+v", got)
	}
	if info, err := os.Stat(u.path("all/c/bin/tool")); err != nil || info.Mode() != 0o750 || u.readFile("all/b/bin/tool") != content || u.readFile("odd:name") != "local" {
		t.Errorf("a file has changed on its way: %v, %v", info, err)
	}
	u.phx(cp + " -r fetched once").exits(1).says("so copy fetched/. to try again")
	u.phx(cp+" b:new .").fails(1, "from b: new is a folder")
	u.phx(cp+" b:tool c:tool").fails(2, "between members")
	u.phx(cp+" --on c b:tool .").fails(2, "write :tool")
	terminate(a, b, c, d)
}
