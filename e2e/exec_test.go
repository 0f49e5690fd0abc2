//go:build unix

package e2e

import (
	"encoding/json"
	"os"
	osexec "os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func wantLines(t *testing.T, got string, want ...string) {
	t.Helper()
	if want := strings.Join(want, "\n") + "\n"; !slices.Equal(sortedLines(got), sortedLines(want)) {
		t.Errorf("got the lines\n%s\nwant\n%s", got, want)
	}
}

func TestExecRunsOnTheChosenMembers(t *testing.T) {
	t.Parallel()
	u := newUser(t, "PHX_TOKEN=a secret of the test")
	a := u.start("a", "--label", "disk=ssd")
	b := u.join(a, "b")
	shy := u.join(a, "shy", "--no-exec")
	b.observer().idleWith("a", "b", "shy")
	exec := "exec --seed " + b.Addr

	p := u.phx(exec+" --on a,b -- printf", `[%s]\n`, "two words", "$HOME *", "", "--json", "\xff").exits(0)
	wantLines(t, p.stdout.String(),
		"a: [two words]", "a: [$HOME *]", "a: []", "a: [--json]", "a: [\xff]",
		"b: [two words]", "b: [$HOME *]", "b: []", "b: [--json]", "b: [\xff]")

	const script = `printf "token=$PHX_TOKEN"; yes | head -1 >&2; test $PHX_NODE = a || exit 3`
	p = u.phx(exec+" sh -c", script).exits(1)
	wantLines(t, p.stdout.String(), "a: token=", "b: token=")
	wantLines(t, p.stderr.String(), "a: y", "b: y", "on a: exit status 0", "on b: exit status 3",
		"on shy: refused: the member was started with --no-exec", "phx: the command did not succeed on 2 of 3 members")

	p = u.phx(exec+" --json --where disk=ssd -- sh -c", "echo oh >&2; kill -9 $$").exits(1)
	wantLines(t, p.stdout.String(), `{"name":"a","stream":"stderr","line":"oh"}`, `{"name":"a","exit":137,"signal":"SIGKILL"}`)

	u.phx(exec + " --on a -- phx-no-such-command").exits(1).says(`on a: there is no command "phx-no-such-command"`)
	u.phx(exec+" --on c -- true").fails(1, `no member is named "c"`)
	u.phx(exec).fails(2, "name the command")
	// Neither may run on all members.
	u.phx(exec+" --on", "", "--", "true").fails(2, "--on")
	u.phx(exec+" true --on a").fails(2, "put --on before the command")

	const binary = "\x00\xff\r\nno end of line"
	typist := *u
	typist.launch = func(cmd *osexec.Cmd) error { cmd.Stdin = strings.NewReader(binary); return cmd.Start() }
	p = typist.phx(exec+" --raw --on a -- sh -c", "cat; printf oh >&2; exit 2").exits(2)
	if p.stdout.String() != binary || p.stderr.String() != "oh" {
		t.Errorf("--raw printed %q and %q", &p.stdout, &p.stderr)
	}
	u.phx(exec+" --raw --on shy true").fails(255, "on shy: refused")
	u.phx(exec+" --raw true").fails(2, "--raw is for one member, and 3 are chosen")

	status := u.phx("status --seed " + a.Addr).exits(0).stdout.String()
	if !strings.Contains(status, "disk=ssd") || strings.Count(status, " host ") != 3 {
		t.Errorf("status lacks the label or the roles:\n%s", status)
	}
	terminate(a, b, shy)
}

// execSleepers starts a script on the members, and returns the pid of a
// descendant of it on each.
func execSleepers(u *user, seed *node, on, traps string) (p *process, pids []int) {
	u.t.Helper()
	p = u.phx("exec --json --seed "+seed.Addr+" --on "+on+" -- sh -c", traps+"; sleep 600 & echo $!; while :; do wait; done")
	n := strings.Count(on, ",") + 1
	waitFor(u.t, "the commands to start", func() bool { return strings.Count(p.stdout.String(), "\n") >= n })
	for text := range strings.Lines(p.stdout.String()) {
		var out struct{ Line string }
		_ = json.Unmarshal([]byte(text), &out) // Atoi then fails
		pid, err := strconv.Atoi(out.Line)
		if err != nil {
			u.t.Fatalf("%v printed %q, want a pid", p, text)
		}
		pids = append(pids, pid)
	}
	return p, pids
}

// awaitDeaths takes a zombie for dead: in a container, nobody may reap it.
func awaitDeaths(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		waitFor(t, "the end of process "+strconv.Itoa(pid), func() bool {
			stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
			return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestExecLeavesNoCommandBehind(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	nodes := u.joinAll(a, "leaver", "victim")
	a.observer().idleWith("a", "leaver", "victim")

	p, pids := execSleepers(u, a, "a,leaver", "trap 'echo not yet $PHX_NODE' INT")
	p.pressCtrlC()
	p.await(&p.stdout, "not yet a")
	p.await(&p.stdout, "not yet leaver")
	// Signals in quick succession count as one.
	waitFor(t, "another Ctrl-C to end the commands", func() bool { return p.cmd.Process.Signal(os.Interrupt) != nil })
	<-p.exited
	if out := p.stdout.String(); strings.Count(out, "SIGKILL") != 2 {
		t.Errorf("got %s, want both commands killed", out)
	}
	awaitDeaths(t, pids)

	p, pids = execSleepers(u, a, "leaver", "trap 'exit 7' TERM")
	terminate(nodes[0])
	p.exits(1).await(&p.stdout, `{"name":"leaver","exit":7,"error":"the member is leaving"}`)
	awaitDeaths(t, pids)

	p, pids = execSleepers(u, a, "victim", ":")
	caller, callersPids := execSleepers(u, a, "a", ":")
	kill(nodes[1])
	caller.signal(syscall.SIGKILL)
	p.exits(1).await(&p.stdout, `{"name":"victim","exit":null,"error":"the member has left or failed"}`)
	awaitDeaths(t, append(pids, callersPids...))
}
