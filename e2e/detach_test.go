//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

// detach returns the ID of a job. With on, that member starts it, and has its paths.
func (u *user) detach(seed *node, on, line string) string {
	u.t.Helper()
	if on != "" {
		line = "--on " + on + " " + line
	}
	return strings.TrimSpace(u.phx("run --detach --seed " + seed.Addr + " " + line).exits(0).stdout.String())
}

// machinesOf returns users who have one token, and no folder in common.
func machinesOf(t *testing.T, n int) (users []*user) {
	for range n {
		users = append(users, newUser(t, ownToken(t), "XDG_CACHE_HOME="+t.TempDir()))
	}
	return users
}

func TestADetachedJobOutlivesItsCallerAndItsMember(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 4)
	laptop := users[0]
	a := users[1].start("a")
	b := users[2].join(a, "b")
	const matrix = "%%MatrixMarket matrix array real general\n2 2\n2\n1\n1\n3\n"
	b.user.writeFile("A.mtx", matrix)
	laptop.writeFile("mine.mtx", matrix)

	run := "run lu --seed " + a.Addr
	laptop.phx(run+" --detach --on b --matrix mine.mtx").fails(1, "on b", "mine.mtx")
	laptop.phx(run+" --detach --on b --n 0").fails(2, "--n must be at least 1")
	laptop.phx(run+" --detach --on b --n 9 --resume --checkpoint-dir A.mtx").fails(1, "on b", "A.mtx")
	laptop.phx(run+" --detach --matrix A.mtx").fails(1, "cannot read A.mtx")
	laptop.phx(run+" --detach --matrix mine.mtx --out no/x.mtx").fails(1, "no/x.mtx", "there is no folder")
	laptop.phx(run+" --detach --matrix mine.mtx --out mine.mtx").fails(2, "would overwrite the input")
	laptop.writeFile("bad.mtx", "1 2 3\n")
	laptop.phx(run+" --detach --matrix bad.mtx").fails(1, " bad.mtx")
	laptop.phx(run+" --on b --n 9").fails(2, "--detach")
	laptop.phx("run qsort --detach --on b --in A.mtx --seed "+a.Addr).fails(2, "--out")
	laptop.phx("wait lu-nosuch --seed "+a.Addr).fails(1, "no member has a record")

	id := laptop.detach(a, "b", "lu --matrix A.mtx --out x.mtx --min-nodes 3")
	a.observer().until("the job", func(s control.Status) bool { return len(s.Jobs) == 1 && s.Jobs[0].ID == id })
	waiting, following := laptop.phx("wait --json --seed "+a.Addr, id), laptop.phx("logs --follow --seed "+a.Addr, id)
	following.says("waiting for")
	c := users[3].join(a, "c", "--no-exec")
	digest := job{waiting}.passes().Digest
	following.exits(0)
	b.user.hasOnly("A.mtx", "x.mtx")
	laptop.phx(run+" --detach --on c --n 9").fails(1, "on c", "--no-exec")

	logs := laptop.phx("logs --json --seed "+c.Addr, id).exits(0)
	logs.await(&logs.stdout, `{"stream":"stderr","line":`)

	if len(laptop.glob("x.mtx")) > 0 {
		t.Error("the output is written a second time, although its member has it")
	}

	// Beside b, only a has a copy. It leaves once the newcomer has one, if b, which makes the copies, knows of that.
	laptop.join(a, "late")
	a.observer().idleWith("a", "b", "c", "late")
	b.observer().idleWith("a", "b", "c", "late")
	terminate(a)
	kill(b)
	c.observer().idleWith("c", "late")
	if text := laptop.phx("wait --seed "+c.Addr, id).exits(0).stdout.String(); !strings.Contains(text, digest) || strings.Contains(text, "{") {
		t.Errorf("got %q, want the result in text", text)
	}
	if laptop.readFile("x.mtx") != b.user.readFile("x.mtx") {
		t.Error("the output of a member that has gone is not delivered")
	}
}

func TestADetachedProgramTravelsToItsMember(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 3)
	laptop := users[0]
	if out, err := goBuild("-o", laptop.path("hello"), "../examples/hello").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	a := users[1].start("a")
	id := laptop.detach(a, "a", "./hello --min-nodes 2")
	doomed := laptop.detach(a, "a", "./hello --min-nodes 9")
	if err := os.Remove(laptop.path("hello")); err != nil {
		t.Fatal(err)
	}
	b := users[2].join(a, "b")
	wantLines(t, laptop.phx("wait --seed "+b.Addr, id).exits(0).stdout.String(), "hello from a.run", "hello from a", "hello from b")
	if r := decode[struct{ Job string }](laptop.phx("wait --json --seed "+b.Addr, id).exits(0)); r.Job != id {
		t.Errorf("the result is that of %q, want %q", r.Job, id)
	}
	b.observer().lists(doomed)
	status := laptop.phx("status --seed " + b.Addr).exits(0)
	status.await(&status.stdout, "child of "+doomed)
	laptop.phx("cancel --seed "+b.Addr, doomed).exits(0)
	laptop.phx("wait --seed "+b.Addr, doomed).fails(1, "canceled")
	a.observer().idleWith("a", "b")
}

func TestDetachedJobsThatDoNotFinish(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 3)
	u := users[0]
	a := u.start("a", "--no-exec")
	only := users[1].join(a, "only")
	const stuck = "lu --n 9 --min-nodes 4"
	wait := "wait --seed " + a.Addr

	attached := u.phx("run --listen " + loopback + " --seed " + a.Addr + " " + stuck)
	id := a.observer().until("a job", func(s control.Status) bool { return len(s.Jobs) == 1 }).Jobs[0].ID
	if !strings.HasPrefix(id, "lu-") {
		t.Fatalf("the job's ID is %q", id)
	}
	u.phx(wait, id).fails(1, "was not detached")
	attached.pressCtrlC()

	started := u.phx("run --detach --seed " + a.Addr + " " + stuck).exits(0)
	started.says("only 1 host has a copy of it")
	id = strings.TrimSpace(started.stdout.String())
	a.observer().lists(id)
	u.phx("cancel --seed "+a.Addr, id).exits(0)
	u.phx(wait, id).fails(1, "canceled")

	// With no host to take it, a job waits on the disk for the next one that starts there.
	id = u.detach(a, "", stuck)
	following := u.phx(wait+" --json", id)
	for i, end := range []func(...*node){terminate, kill} {
		end(only)
		only = users[1].join(a, fmt.Sprint("next", i))
		logs := u.phx("logs --follow --seed "+a.Addr, id)
		logs.says(only.Name + " takes the job over")
		logs.pressCtrlC()
	}
	users[2].joinAll(a, "b", "c")
	job{following}.passes()
}

func TestADetachedJobKeepsToTheDiskBudget(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 2)
	u := users[0]
	a := users[1].start("a", "--disk", "8M")
	u.writeFile("lines", unsorted())
	const sort = "qsort --in lines --out sorted"
	first := u.detach(a, "", sort)
	u.phx("logs --follow --seed "+a.Addr, first).exits(0)
	second := u.detach(a, "", sort)
	u.phx("logs --follow --seed "+a.Addr, second).exits(0)

	u.phx("run --detach --seed "+a.Addr+" "+sort).fails(1, "on a", "--disk", "phx wait")
	u.phx("wait --seed "+a.Addr, first).exits(0)
	u.phx("logs --follow --seed "+a.Addr, u.detach(a, "", sort)).exits(0)
	u.phx("wait --out again --seed "+a.Addr, first).fails(1, "no longer in the cluster")
	u.phx("wait --out second --seed "+a.Addr, second).exits(0)
	if want := sortedBySort(t); u.readFile("sorted") != want || u.readFile("second") != want {
		t.Error("an output differs from that of sort")
	}
}

func TestWaitDeliversAnOutputOnce(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 2)
	u := users[0]
	a := users[1].start("a")
	wait := "wait --seed " + a.Addr
	u.writeFile("words", "b\na\n")
	id := u.detach(a, "", "qsort --in words --out words")
	u.writeFile("words", "b\na\nc\n")
	u.phx(wait, id).fails(1, "has changed since the job read it", "--out")
	u.writeFile("words", "b\na\n")
	if u.phx(wait, id).exits(0); u.readFile("words") != "a\nb\n" {
		t.Errorf("the output is %q", u.readFile("words"))
	}
	u.writeFile("words", "newer work")
	if u.phx(wait, id).exits(0).says("has been fetched before"); u.readFile("words") != "newer work" {
		t.Error("a second wait has replaced the file")
	}

	piped := u.piping(strings.NewReader("z\ny\n"), nil).detach(a, "", "qsort --in - --out piped.gz")
	u.phx(wait, piped).exits(0)
	if got := u.phx("run qsort --in piped.gz").exits(0).stdout.String(); got != "y\nz\n" || !strings.HasPrefix(u.readFile("piped.gz"), "\x1f\x8b") {
		t.Errorf("the compressed output has %q", got)
	}
}

func TestADetachedJobTakesAndGivesBackTheCallersCheckpoints(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	a := u.start("a")
	line := "lu --checkpoint-every 100ms --checkpoint-dir ckpt " + want.flags
	id := u.detach(a, "", line)
	a.observer().until("checkpoints", func(s control.Status) bool { return len(s.Jobs) == 1 && s.Jobs[0].Checkpoints > 1 })
	u.phx("cancel --seed "+a.Addr, id).exits(0)
	u.phx("wait --seed "+a.Addr, id).fails(1, "canceled", "stay in ckpt", "--resume")
	u.phx("run --detach --seed "+a.Addr+" "+line).fails(1, "ckpt", "--resume")
	if r := (job{u.phx("wait --json --seed "+a.Addr, u.detach(a, "", line+" --resume"))}).passes(); !r.Resumed || r.Digest != want.digest {
		t.Errorf("got %+v, want the digest %s from a checkpoint", r, want.digest)
	}
	if left := u.glob("ckpt/*"); len(left) > 0 {
		t.Errorf("the job has succeeded, and %v would keep the next from starting", left)
	}
}

func TestStopEndsJobsAndMembersAndKeepsCheckpoints(t *testing.T) {
	t.Parallel()
	u := newUser(t, "XDG_CACHE_HOME="+t.TempDir())
	a := u.start("a")
	nodes := append(u.joinAll(a, "b", "c"), a)
	a.observer().idleWith("a", "b", "c")
	const endless = "heat --n 64 --steps 1000000000 --tolerance 0 --checkpoint-every 100ms --checkpoint-dir "
	id := u.detach(a, "b", endless+"detached")
	attached := u.phx("run --listen " + loopback + " --seed " + a.Addr + " " + endless + "attached")
	waitFor(t, "checkpoints", func() bool { return len(u.glob("attached/*.ckpt")) > 0 && len(u.glob("detached/*.ckpt")) > 0 })
	command, pids := execSleepers(u, a, "c", ":")

	u.phx("stop b --seed "+a.Addr).fails(2, "phx leave b")
	fates := map[string]control.StopState{}
	for _, m := range decode[struct{ Members []control.StopResult }](u.phx("stop --json --seed " + a.Addr).exits(0)).Members {
		fates[m.Name] = m.State
	}
	for _, n := range nodes {
		if n.exits(0); fates[n.Name] != control.Stopped {
			t.Errorf("%s is reported as %q", n.Name, fates[n.Name])
		}
	}
	attached.fails(1, "phx stop", "--resume")
	command.exits(1).await(&command.stdout, "phx stop")
	awaitDeaths(t, pids)
	if len(u.glob("attached/*.ckpt")) == 0 || len(u.glob("detached/*.ckpt")) == 0 {
		t.Error("checkpoints are gone")
	}
	u.phx("wait --seed "+u.start("later").Addr, id).fails(1, "phx stop", "--resume")
}
