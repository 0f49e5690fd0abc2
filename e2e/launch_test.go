//go:build linux

package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

func TestLaunch(t *testing.T) {
	t.Parallel()
	inWorlds(t, map[string]func(*world){
		"three hosts, one by SSH alone": launchThree,
		"hosts that fail":               launchAmongFailures,
		"behind a bastion":              launchBehindBastion,
		"a lost connection, and a kill": launchAndKill,
		"a seed that nobody reaches":    launchWithDeadSeed,
		"a host that kills at logout":   launchWhereLogoutKills,
		"a full /tmp":                   launchWithFullTemp,
		"an interrupt":                  launchAndInterrupt,
	})
}

func (s *site) launched(p *process, want string) launchResult {
	s.t.Helper()
	r := decode[launchResult](p)
	if r.outlives() != want {
		s.t.Fatalf("%+v, want the nodes %s", r, want)
	}
	return r
}

func (s *site) solvesOn(seed string, names ...string) {
	s.t.Helper()
	r := s.me.solveAlone("--n 900 --block 64 --seed "+seed, "--min-nodes", strconv.Itoa(len(names))).passes()
	for _, name := range names {
		if r.node(name).Tasks == 0 {
			s.t.Errorf("%s did no work", name)
		}
	}
}

func launchThree(w *world) {
	s := newSite(w)
	walled, node1, node2 := s.server("walled", "sh", ""), s.server("node1", "tcsh", ""), s.server("node2", "fish", "")
	walled.Firewall(sshOnly...)
	launcher := s.launch("--json walled node[1-2]")
	r := s.launched(launcher, "walled:false node1:true node2:true")
	launcher.says("leave when this command ends: walled\n")
	s.me.observe(r.Seed).until("node1 to reach node2 directly, and walled through one relay", func(s control.Status) bool {
		return len(s.Members) == 4 && !slices.ContainsFunc(s.Members, func(m control.Member) bool {
			return m.Hops == nil || m.Name == "walled" && *m.Hops != 2 || m.Name == "node2" && *m.Hops != 1
		})
	})
	s.solvesOn(r.Seed, "walled", "node1", "node2")

	// Its record is one more thing that must not stay behind.
	s.me.phx("run lu --n 50 --detach --on walled --seed", r.Seed).exits(0)

	token := strings.TrimSpace(s.me.phx("token").exits(0).stdout.String())
	if commands := strings.Join(walled.commands(), "\n"); !strings.Contains(commands, "phx join") || strings.Contains(commands, token) {
		w.t.Errorf("want a node, and no token, among the commands:\n%s", commands)
	}

	launcher.pressCtrlC()
	launcher.exits(0)
	areClean(walled)
	s.me.observe(r.Seed).idleWith("node1", "node2")
	s.me.phx("stop --seed", r.Seed).exits(0)
	areClean(node1, node2)
}

func launchAmongFailures(w *world) {
	s := newSite(w)
	seed := w.start(seat{name: "good", host: s.laptop})
	good := s.server("good", "bash", "noexec tmp; echo 'printf Welcome' >home/.bashrc")
	strict := s.server("strict", "sh", "noexec tmp; noexec /var/tmp; noexec home")
	full := s.server("full", "sh", "mount -t tmpfs -o size=1m full tmp; mount --bind tmp /var/tmp; mount --bind tmp home")
	mac := s.server("mac", "sh", "echo 'echo Darwin arm64' >bin/uname; chmod +x bin/uname")
	curious := s.server("curious", "bash", `echo 'printf "Your project? "; read project' >home/.bashrc`)
	s.alias("down", good.Host, "Port 23")
	s.alias("unknown", good.Host, "HostKeyAlias unknown")
	s.alias("locked", good.Host, "User nobody")
	reasons := map[string]string{
		"strict": "noexec", "full": "No space left", "mac": "GOOS=darwin GOARCH=arm64", "curious": "Your project?",
		"down": "refused", "unknown": "log in once", "locked": "ssh-agent", "-oProxyCommand=false": "for an option",
	}
	s.me.writeFile("hosts", "# the lab\r\n"+strings.Join(slices.Collect(maps.Keys(reasons)), "\r\n")+"\r\ngood, good\r\n")

	launcher := s.launch("--json --hosts hosts --timeout 10s --label rack=7 --no-exec --seed " + seed.Addr).exits(1)
	r := s.launched(launcher, "good-2:true")
	for _, f := range r.Failed {
		if !strings.Contains(f.Error, reasons[f.Host]) {
			w.t.Errorf("%s: %q lacks %q", f.Host, f.Error, reasons[f.Host])
		}
	}
	if len(r.Failed) != len(reasons) || r.Stays || r.Seed != seed.Addr {
		w.t.Errorf("%+v", r)
	}
	seed.observer().idleWith("good", "good-2")
	seed.observer().until("the flags to show", func(s control.Status) bool {
		return slices.ContainsFunc(s.Members, func(m control.Member) bool { return m.Workers == 1 && m.Labels["rack"] == "7" })
	})
	s.me.phx("exec --on good-2 --seed " + seed.Addr + " -- true").exits(1).says("--no-exec")
	areClean(strict, full, mac)
	if files := good.files(); len(files) != 2 || !strings.HasPrefix(files[1], "vartmp/phx-") {
		w.t.Errorf("good has %v, want its .bashrc and a folder in /var/tmp", files)
	}

	// The node's folder goes even if the node cannot see to that.
	good.kill(regexp.MustCompile("^[^\x00]*\x00join"))
	waitFor(w.t, "the folder to go", func() bool { return len(good.files()) == 1 && len(good.commands()) == 0 })
	waitFor(w.t, "the login on curious to end", func() bool { return len(curious.commands()) == 0 })
}

func launchWithFullTemp(w *world) {
	s := newSite(w)
	full := s.server("full", "sh", "mount -t tmpfs -o size=1m full tmp")
	r := s.launched(s.launch("--json full").exits(0), "full:true")
	if files := full.files(); len(files) != 1 || !strings.HasPrefix(files[0], "vartmp/phx-") {
		w.t.Errorf("it has %v, want a folder in /var/tmp", files)
	}
	s.me.phx("stop --seed", r.Seed).exits(0)
}

// The hosts reach each other, and the laptop reaches only their sshd.
func launchBehindBastion(w *world) {
	s := newSite(w)
	a, b := s.server("a", "sh", ""), s.server("b", "sh", "")
	s.laptop.Firewall("tcp sport 22 accept", "drop")
	first := s.launch("--json a b")
	r := s.launched(first, "a:true b:true")
	first.says("this machine reaches the cluster only through SSH")
	s.me.observe(r.Seed).until("both", func(s control.Status) bool { return len(s.Members) == 3 })
	first.signal(syscall.SIGTERM)
	first.exits(0)

	// A later launch gets in again, with a seed that only the hosts reach.
	second := s.launch("--json --workers 0 --seed-wait 0 a --seed " + r.Nodes[1].Addr)
	r = decode[launchResult](second)
	s.solvesOn(r.Seed, "a", "b")
	s.me.phx("stop --seed", r.Seed).exits(0)
	second.exits(0)
	areClean(a, b)
}

func launchAndKill(w *world) {
	s := newSite(w)
	walled := s.server("walled", "sh", "")
	walled.Firewall(sshOnly...)
	launcher := s.launch("--json --lifetime 1h walled")
	seed := s.launched(launcher, "walled:false").Seed

	walled.kill(regexp.MustCompile("^sshd[^:]*: guest"))
	launcher.says("walled: it is a member again")
	s.me.observe(seed).until("the old node to go", func(s control.Status) bool { return len(s.Members) == 2 })
	s.me.phx("exec --on walled --seed " + seed + " -- true").exits(0)
	if commands := strings.Join(walled.commands(), "\n"); !strings.Contains(commands, "--lifetime 59m") {
		w.t.Errorf("want a node with the rest of the lifetime among the commands:\n%s", commands)
	}
	launcher.signal(syscall.SIGKILL)
	areClean(walled)
}

// A script stands in for systemd-logind.
func launchWhereLogoutKills(w *world) {
	s := newSite(w)
	seed := w.start(seat{name: "seed", host: s.laptop})
	strict := s.server("strict", "bash", `echo 'export XDG_SESSION_ID=1' >home/.bashrc
		echo '#!/bin/sh' >bin/busctl; echo 'echo b true; echo as 0; echo as 1 \"other\"' >>bin/busctl; chmod +x bin/busctl`)
	launcher := s.launch("strict --seed " + seed.Addr)
	launcher.says("at logout (KillUserProcesses in logind.conf), so they leave when this command ends: strict\n")
	launcher.await(&launcher.stdout, "export PHX_SEED="+seed.Addr)
	launcher.pressCtrlC()
	launcher.exits(0)
	seed.observer().idleWith("seed")
	waitFor(w.t, "the node to go", func() bool { return len(strict.files()) == 1 && len(strict.commands()) == 0 })
}

func launchWithDeadSeed(w *world) {
	s := newSite(w)
	a := s.server("a", "sh", "")
	s.me.env = append(slices.Clip(s.me.env), ownToken(s.me.t))
	dead := s.laptop.Addr().String() + ":1"
	s.launch("a --seed-wait 0 --seed "+dead).fails(1, "reaches a seed", dead)
	areClean(a)
}

func launchAndInterrupt(w *world) {
	s := newSite(w)
	seed := w.start(seat{name: "seed", host: s.laptop})
	quick, slow := s.server("quick", "sh", ""), s.server("slow", "bash", "echo read >home/.bashrc")
	launcher := s.launch("--timeout 1h quick slow --seed " + seed.Addr)
	seed.observer().until("quick to join", func(s control.Status) bool { return len(s.Members) == 3 })
	launcher.pressCtrlC()
	launcher.fails(1, "interrupted")
	areClean(quick)
	waitFor(w.t, "the login to end", func() bool { return len(slow.commands()) == 0 })
	seed.observer().idleWith("seed")
}
