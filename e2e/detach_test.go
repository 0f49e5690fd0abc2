//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

// detach returns the ID of a job that the member on drives.
func (u *user) detach(seed *node, on, line string) string {
	u.t.Helper()
	return strings.TrimSpace(u.phx("run --detach --seed " + seed.Addr + " --on " + on + " " + line).exits(0).stdout.String())
}

// machinesOf returns users who have one token, and no folder in common.
func machinesOf(t *testing.T, n int) (users []*user) {
	for range n {
		users = append(users, newUser(t, "PHX_TOKEN=one for all", "XDG_CACHE_HOME="+t.TempDir()))
	}
	return users
}

func TestADetachedJobOutlivesItsCallerAndItsMember(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 4)
	laptop := users[0]
	const cache = "Library/Caches" // where macOS has it in any case
	users[1].env = append(users[1].env, "XDG_CACHE_HOME="+users[1].path(cache))
	a := users[1].start("a")
	b := users[2].join(a, "b")
	const matrix = "%%MatrixMarket matrix array real general\n2 2\n2\n1\n1\n3\n"
	b.user.writeFile("A.mtx", matrix)
	laptop.writeFile("mine.mtx", matrix)

	run := "run lu --seed " + a.Addr
	laptop.phx(run+" --detach --on b --matrix mine.mtx").fails(1, "on b", "mine.mtx")
	laptop.phx(run+" --detach --on b --n 0").fails(2, "--n must be at least 1")
	laptop.phx(run+" --detach --on b --n 9 --resume --checkpoint-dir A.mtx").fails(1, "on b", "A.mtx")
	laptop.phx(run+" --detach --n 9").fails(2, "--on NAME")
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

	// Only a has a copy, which it passes on as it leaves. Those who wait for the job
	// get the outcome before b has saved and copied it.
	waitFor(t, "a's copy of the outcome", func() bool {
		return slices.ContainsFunc(a.user.glob(cache+"/phx/jobs/*/"+id+".json"), func(path string) bool {
			record, _ := os.ReadFile(path) // what cannot be read lacks the digest
			return strings.Contains(string(record), `"digest":"`+digest)
		})
	})
	laptop.join(a, "late")
	a.observer().idleWith("a", "b", "c", "late")
	terminate(a)
	kill(b)
	if text := laptop.phx("wait --seed "+c.Addr, id).exits(0).stdout.String(); !strings.Contains(text, digest) || strings.Contains(text, "{") {
		t.Errorf("got %q, want the result in text", text)
	}
}

func TestADetachedProgramTravelsToItsMember(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 3)
	laptop := users[0]
	if out, err := exec.Command("go", "build", "-o", laptop.path("hello"), "../examples/hello").CombinedOutput(); err != nil {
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
	a := u.start("a")
	hasty, victim := users[1].join(a, "hasty", "--leave-timeout", "7s"), users[2].join(a, "victim")
	const stuck = "lu --n 9 --min-nodes 9"
	wait := "wait --seed " + a.Addr

	attached := u.phx("run --listen " + loopback + " --seed " + a.Addr + " " + stuck)
	id := a.observer().until("a job", func(s control.Status) bool { return len(s.Jobs) == 1 }).Jobs[0].ID
	u.phx(wait, id).fails(1, "was not detached")
	attached.pressCtrlC()

	id = u.detach(a, "a", stuck)
	victim.observer().lists(id)
	u.phx("cancel --seed "+victim.Addr, id).exits(0)
	u.phx(wait, id).fails(1, "canceled")

	id = u.detach(a, "hasty", stuck)
	leave := u.phx("leave hasty --seed " + a.Addr)
	hasty.says(`waiting_for="job ` + id + `: its end, since it was detached on this node"`)
	hasty.exits(1)
	leave.fails(1, "hasty", id, "had not finished")
	u.phx(wait, id).fails(1, "hasty", "left before its end")
	a.observer().idleWith("a", "victim")

	id = u.detach(a, "victim", stuck)
	following := u.phx("logs --follow --seed "+a.Addr, id)
	following.says("waiting for")
	kill(victim)
	following.fails(1, "victim", "has died")
}

func TestALeaverFinishesItsDetachedJob(t *testing.T) {
	t.Parallel()
	users := machinesOf(t, 2)
	u := users[0]
	seed := u.start("seed", "--workers", "0")
	users[1].env = append(users[1].env, brakeFor(t, 256*256*4000))
	leaver := users[1].join(seed, "leaver", "--leave-timeout", "80s")
	id := u.detach(seed, "leaver", "heat --n 256 --steps 4000 --tolerance 0")
	leaver.signal(syscall.SIGTERM)
	leaver.says(`waiting_for="job ` + id)
	job{leaver.process}.releaseBrake()
	leaver.exits(0)
	if r := decode[luResult](u.phx("wait --json --seed "+seed.Addr, id).exits(0)); !r.Passed || r.Moves != 0 {
		t.Errorf("got %+v, want a job that passed where it was", r)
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
