//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

func TestDetachReportsAJobThatCannotStart(t *testing.T) {
	t.Parallel()
	u, primes := newUser(t, "XDG_CACHE_HOME="+t.TempDir()), builtProgram(t, "primes")
	a := u.start("a")
	u.writeFile("file", "")
	holder := u.detach(a, "a", "heat --n 64 --steps 1000000000 --tolerance 0 --checkpoint-every 50ms --checkpoint-dir heat")
	waitFor(t, "a checkpoint", func() bool { return len(u.glob("heat/*.ckpt")) > 0 })
	refused := func(flags, why string) {
		t.Helper()
		for _, app := range []string{"lu --n 9", primes} {
			u.phx("run --detach --on a --seed "+a.Addr+" "+app+" "+flags).fails(1, "on a", why)
		}
	}
	refused("--checkpoint-dir missing --resume", "missing does not exist")
	refused("--checkpoint-dir file/below", "not a directory")
	refused("--checkpoint-dir heat --resume", "another job is using")
	u.phx("cancel --seed "+a.Addr, holder).exits(0)
	u.phx("wait --seed "+a.Addr, holder).exits(1)
	refused("--checkpoint-dir heat", "use --resume")
	refused("--checkpoint-dir heat --resume", "of another job")
	u.phx("run --detach --on a --where rack=none --seed "+a.Addr, primes).fails(1, "on a", "--where")

	id := u.detach(a, "a", primes+" --checkpoint-dir . --resume -- -n 100")
	wantLines(t, u.phx("wait --seed "+a.Addr, id).exits(0).stdout.String(), "25 primes below 100")
}

func TestAJobWithNoPlaceForTemporaryFilesDoesNotStart(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "missing")
	u := newUser(t, "TMPDIR="+missing)
	u.phx("run lu --n 9").fails(1, "TMPDIR is "+missing)
	u.phx("run --min-nodes 9", builtProgram(t, "primes")).fails(1, "TMPDIR is "+missing)
	u.phx("run lu --n 9 --checkpoint-dir ckpt").exits(0)
}

func TestAMemberOutlivesItsFiles(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux runs an image that has no path")
	}
	t.Parallel()
	cache := t.TempDir()
	u := newUser(t, "XDG_CACHE_HOME="+cache)
	built, err := buildPhx()
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("cp", built, u.path("phx")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	a := u.member(u.tool(".", u.path("phx"), "start", "--json", "--name", "a", "--listen", loopback))
	if err := os.Remove(u.path("phx")); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(u.path("phx"), []byte("#!/bin/sh\nexit 9\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	id := u.detach(a, "a", "lu --n 9 --local 1 --min-nodes 3")
	a.observer().until("the job", func(s control.Status) bool { return len(s.Jobs) == 1 })
	pid := programUnder(a.process, regexp.QuoteMeta(u.path("phx")))
	if name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); string(name) != "phx\n" {
		t.Errorf("the job's process is named %q (%v)", name, err)
	}
	// A job's member goes on writing there, so the folder is moved and not removed.
	if err := os.Rename(filepath.Join(cache, "phx"), u.path("cleaned")); err != nil {
		t.Fatal(err)
	}
	u.join(a, "b")
	job{u.phx("wait --json --seed "+a.Addr, id)}.passes()
}

func TestExecShowsAProgressBarAsItIsDrawn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	const bar = `printf 'go\r\n\r1%%\r2%%'; exec sleep 600`
	for flags, format := range map[string]string{"": "a: %s\n", "--json": `{"name":"a","stream":"stdout","line":"%s"}` + "\n"} {
		p := u.phx("exec --seed "+a.Addr+" "+flags+" -- sh -c", bar)
		want := fmt.Sprintf(strings.Repeat(format, 3), "go", "1%", "2%")
		p.await(&p.stdout, want)
		p.pressCtrlC()
		p.exits(1)
	}
}
