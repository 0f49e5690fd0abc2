//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// writeScript puts a stand-in for a tool into the user's home folder.
func (u *user) writeScript(name, body string) {
	u.t.Helper()
	u.writeFile(name, "#!/bin/sh\n"+body+"\n")
	if err := os.Chmod(u.path(name), 0o700); err != nil {
		u.t.Fatal(err)
	}
}

// launchHere launches through a stand-in for ssh, which notes its host in the file
// calls, runs prelude, and then runs the command on this machine.
func (u *user) launchHere(prelude, line string) *process {
	u.t.Helper()
	u.writeScript("ssh", `for word do host=$command command=$word; done
		echo "$host" >>calls
		fail() { printf '%s\r\n' "$@" >&2; exit 255; }
		`+prelude+`
		exec sh -c "$command"`)
	return u.phx("launch --json --workers 1 --listen " + loopback + " --ssh ./ssh " + line)
}

func TestLaunchTriesAgainOnlyWhatWasDropped(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	seed := u.start("seed")
	r := decode[launchResult](u.launchHere(`dropped="kex_exchange_identification: Connection closed by remote host"
		case $host in
		busy) [ $(grep -c busy calls) = 3 ] || fail "$dropped";;
		old) case $* in *RemoteCommand*) fail "command-line: line 0: Bad configuration option: remotecommand";; esac;;
		locked) fail "me@bastion: Permission denied (publickey)." "$dropped";;
		changed) fail "Host key verification failed." "$dropped";;
		esac`, "busy old locked changed --seed "+seed.Addr).exits(1))
	u.phx("stop --seed", seed.Addr).exits(0)
	if got := r.outlives(); got != "busy:true old:true" {
		t.Errorf("%+v", r)
	}
	for host, want := range map[string]int{"busy": 3, "old": 2, "locked": 1, "changed": 1} {
		if got := strings.Count(u.readFile("calls"), host); got != want {
			t.Errorf("%s was dialled %d times, want %d", host, got, want)
		}
	}
}

func TestLaunchRefusesTheAgentOfAnotherRelease(t *testing.T) {
	t.Parallel()
	p := newUser(t).launchHere(`echo "phx-launch: $(uname -s -m)"; read -r size rest; echo "phx-launch: folder"
		head -c "$size" >/dev/null; echo "phx-launch: agent 1"; exit`, "a").exits(1)
	if r := decode[launchResult](p); len(r.Failed) != 1 || !strings.Contains(r.Failed[0].Error, "another release") {
		t.Errorf("got %+v", r)
	}
}

func TestLaunchAvoidsAFolderThatOthersCouldReplace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	r := decode[launchResult](u.launchHere("mkdir -m 777 open; mkdir open/mine", "a --dir open/mine").exits(1))
	if len(r.Failed) != 1 || !strings.Contains(r.Failed[0].Error, "other users could replace") {
		t.Errorf("%+v", r)
	}
}

func TestALaunchedNodeHoldsItsFolder(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-tmpfiles"); err != nil {
		t.Skip(err)
	}
	u, temp := newUser(t), t.TempDir()
	r := decode[launchResult](u.launchHere("", "a --dir "+temp).exits(0))
	defer func() { u.phx("stop --seed", r.Seed).exits(0) }()
	stale, old := filepath.Join(temp, "stale"), time.Now().Add(-time.Hour)
	if err := os.WriteFile(stale, nil, 0o600); err != nil || os.Chtimes(stale, old, old) != nil {
		t.Fatal("cannot make a stale file:", err)
	}
	u.writeFile("clean.conf", "e "+temp+" - - - 0\n")
	if out, err := exec.Command("systemd-tmpfiles", "--clean", u.path("clean.conf")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	kept, _ := filepath.Glob(temp + "/phx-*/*") // the pattern is valid
	if _, err := os.Stat(stale); err == nil || len(kept) != 3 {
		t.Errorf("want the stale file gone (%v), and the program, its log and its scratch among %v", err, kept)
	}
}

func TestTheTokenFileWinsInEveryProcess(t *testing.T) {
	t.Parallel()
	u := newUser(t, "PHX_TOKEN=the token that was replaced")
	u.writeFile("new", "the token from the file\n")
	r := decode[launchResult](u.launchHere("", "a --token-file new").exits(0))
	defer func() { u.phx("stop --token-file new --seed", r.Seed).exits(0) }()
	u.phx("status --seed", r.Seed).fails(1, "does not accept the token from PHX_TOKEN")

	flags := " --token-file new --seed " + r.Seed
	u.phx("run lu --n 50 --local 1 --listen " + loopback + flags).exits(0)
	job := decode[struct{ Job string }](u.phx("run lu --n 50 --json --detach --on a" + flags).exits(0)).Job
	u.phx("wait " + job + flags).exits(0)
}

// The namespace has nothing but loopback, and "every interface" stays inside it.
func TestAShortTokenStaysOnLoopback(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	u := w.at(w.Host())
	u.env = append(u.env, "PHX_TOKEN=a")
	const far = "198.51.100.9"
	for _, line := range []string{
		"start", "run lu --n 10 --listen :0", "join --listen " + loopback + " --seed " + far, "status --seed " + far,
		"start --listen " + loopback + " --cluster lab --dht " + far, "status --cluster lab --dht " + far, "launch --ssh false a",
	} {
		u.phx(line).fails(1, "PHX_TOKEN: ", "too short", "openssl rand")
	}
	u.phx("run lu --n 50 --seed", u.start("a").Addr).exits(0)
}

// A rendezvous can test guesses at the token, also one that only another has told of.
func TestAShortTokenStaysFromARendezvousThatItLearnsOf(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lan := w.Switch(internet)
	here := lan.Host(1)
	u, far := w.at(here), w.at(lan.Host(2))
	u.member(u.phx("rendezvous --json"))
	far.member(far.phx("rendezvous --json --listen :4369 --dht", here.Addr().String()))
	u.env = append(slices.Clone(u.env), "PHX_TOKEN=a")
	const byName = " --cluster lab --dht 127.0.0.1"
	u.member(u.phx("start --json --listen " + loopback + byName))
	sockets := u.phx("exec" + byName + " -- cat /proc/net/tcp").exits(0).stdout.String()
	if !strings.Contains(sockets, "0100007F:1D2F") || strings.Contains(sockets, "026433C6:1111") { // 127.0.0.1:7471, 198.51.100.2:4369
		t.Errorf("want connections to the rendezvous on loopback alone:\n%s", sockets)
	}
}

func TestLaunchKeepsToListen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	u := w.at(w.Host())
	// The second host sees the sockets of the launcher, and of the first host's node.
	r := decode[launchResult](u.launchHere("cat /proc/net/tcp* /proc/net/udp* >sockets", "--parallel 1 a b").exits(0))
	u.phx("stop --seed", r.Seed).exits(0)
	wantNoWildcard(t, u.readFile("sockets"), 4)
}

func TestDetachKeepsToListen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lan := w.Switch(internet)
	member, laptop := lan.Host(1), w.at(lan.Host(2))
	w.start(seat{name: "a", host: member})
	if err := syscall.Mkfifo(laptop.path("A.mtx"), 0o600); err != nil {
		t.Fatal(err)
	}
	addr := member.Addr().String()
	run := laptop.phx("run lu --matrix A.mtx --detach --on a --seed " + addr + " --listen " + addr + ":0")
	// The job opens its input while the caller waits for it to begin.
	var input *os.File
	waitFor(t, "the job to open its input", func() bool {
		input, _ = os.OpenFile(laptop.path("A.mtx"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return input != nil
	})
	tcp, errTCP := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", run.cmd.Process.Pid))
	tcp6, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", run.cmd.Process.Pid)) // there may be no IPv6
	_, err := input.WriteString("%%MatrixMarket matrix array real general\n1 1\n2\n")
	if err := errors.Join(errTCP, err, input.Close()); err != nil {
		t.Fatal(err)
	}
	wantNoWildcard(t, string(tcp)+string(tcp6), 2)
	laptop.phx("wait --seed "+addr, strings.TrimSpace(run.exits(0).stdout.String())).exits(0)
}

// wantNoWildcard takes the text of files such as /proc/net/tcp.
func wantNoWildcard(t *testing.T, table string, least int) {
	t.Helper()
	sockets := regexp.MustCompile(`(?m)^ *\d+: (\w+):`).FindAllStringSubmatch(table, -1)
	if len(sockets) < least {
		t.Errorf("want at least %d sockets in:\n%s", least, table)
	}
	for _, s := range sockets {
		if strings.Trim(s[1], "0") == "" {
			t.Errorf("something listens on every interface:\n%s", table)
		}
	}
}

// The script is the manual's, with a smaller matrix.
func TestTheSlurmRecipe(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/guides/cluster.md")
	if err != nil {
		t.Fatal(err)
	}
	script := string(regexp.MustCompile("(?s)#SBATCH[^\n]*--no-kill[^`]*").Find(page))
	recipe := func(size string, code int) func(*world) {
		return func(w *world) {
			u := w.at(w.Host())
			path, err := buildPhx()
			w.Must(err)
			u.writeScript("scontrol", "echo 127.0.0.1; echo other")
			u.writeScript("srun", `echo "$@" >srun-args
				while [ "$1" != phx ]; do shift; done
				"$@" & "$@" & wait`)
			cmd := exec.Command("sh", "-c", strings.Replace(script, "--n 4096", size, 1))
			cmd.Dir, cmd.Env = u.home, append(slices.Clip(u.env), "PATH="+u.home+":"+filepath.Dir(path)+":"+os.Getenv("PATH"),
				"SLURM_JOB_ID=7", "SLURM_NTASKS=2", "SLURM_CPUS_PER_TASK=4")
			startProcess(w.t, cmd, u.launch).exits(code)
			for _, flag := range []string{"--no-kill", "--kill-on-bad-exit=0", "--cpus-per-task=4"} {
				if args := u.readFile("srun-args"); !strings.Contains(args, flag) {
					w.t.Errorf("srun %s lacks %s", args, flag)
				}
			}
		}
	}
	inWorlds(t, map[string]func(*world){
		"a job that succeeds": recipe("--n 200", 0),
		"a job that fails":    recipe("--n 1000000", 1),
	})
}
