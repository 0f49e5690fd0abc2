//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/phx-grid/phx/internal/sim/netlab"
)

const sshdPath = "/usr/sbin/sshd"

// sshOnly are rules for a firewall. The host's own connections get no reply either.
var sshOnly = []string{"tcp dport 22 accept", "drop"}

// site is a subnet of SSH servers, and a user at a laptop on it. Keys, accounts
// and configuration are all the test's own.
type site struct {
	*world
	lan    *netlab.Switch
	laptop *netlab.Host
	me     *user
	dir    string
	config string // the stanzas of ssh's configuration
	hosts  int
}

func newSite(w *world) *site {
	w.t.Helper()
	for _, tool := range []string{sshdPath, "ssh", "ssh-keygen"} {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("PHX_TEST_NETNS") == "required" {
			w.t.Fatal(err)
		} else if err != nil {
			w.t.Skipf("install openssh-server: %v", err)
		}
	}
	s := &site{world: w, lan: w.Switch(internet), dir: w.t.TempDir(), hosts: 2}
	s.laptop = s.lan.Host(2)
	s.me = w.at(s.laptop)
	for _, key := range []string{"user_key", "host_key"} {
		w.Must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(s.dir, key)).Run())
	}
	public, err := os.ReadFile(filepath.Join(s.dir, "host_key.pub"))
	w.Must(err)
	s.write("known_hosts", "known "+string(public))
	return s
}

func (s *site) write(name, content string) string {
	path := filepath.Join(s.dir, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.Must(os.WriteFile(path, []byte(content), 0o700))
	return path
}

// alias gives a host a name in ssh's configuration, with further options.
func (s *site) alias(name string, h *netlab.Host, options ...string) {
	s.config += fmt.Sprintf("Host %s\nHostName %s\n%s\n", name, h.Addr(), strings.Join(options, "\n"))
}

func (s *site) launch(line string, extra ...string) *process {
	s.t.Helper()
	config := s.write("ssh_config", s.config+fmt.Sprintf(`Host *
		User guest
		IdentityFile %[1]s/user_key
		IdentityAgent none
		HostKeyAlias known
		UserKnownHostsFile %[1]s/known_hosts
		GlobalKnownHostsFile /dev/null
		KexAlgorithms curve25519-sha256
		Ciphers aes128-gcm@openssh.com
	`, s.dir))
	return s.me.phx("launch --workers 1 --ssh", slices.Concat([]string{"ssh -F " + config}, strings.Fields(line), extra)...)
}

// launchResult is what `phx launch --json` promises.
type launchResult struct {
	Seed  string
	Stays bool
	Nodes []struct {
		Host, Name, Addr string
		Outlives         bool
	}
	Failed []struct{ Host, Error string }
}

// outlives tells for each node whether it does.
func (r launchResult) outlives() string {
	var nodes []string
	for _, n := range r.Nodes {
		nodes = append(nodes, fmt.Sprint(n.Name, ":", n.Outlives))
	}
	return strings.Join(nodes, " ")
}

// server is a host with an sshd that forwards nothing. It has its own mounts and
// process IDs, so all that runs on it ends with the test.
type server struct {
	*netlab.Host
	site *site
	name string
	sshd *process
}

var serverFolders = []string{"home", "tmp", "vartmp"}

// server starts one. The account has the login shell if that is installed. setup
// is shell commands, which run in the server's folder before sshd does.
func (s *site) server(name, shell, setup string) *server {
	s.t.Helper()
	s.hosts++
	h, dir := s.lan.Host(s.hosts), filepath.Join(s.dir, name)
	s.alias(name, h)
	login, err := exec.LookPath(shell)
	if err != nil {
		login = "/bin/sh"
	}
	s.write(name+"/passwd", fmt.Sprintf("guest:*:0:0::%s/home:%s\nsshd:*:100:100::/run/sshd:/bin/false\n", dir, login))
	config := s.write(name+"/sshd_config", fmt.Sprintf(`HostKey %[1]s/host_key
		AuthorizedKeysFile %[1]s/user_key.pub
		StrictModes no
		PidFile none
		DisableForwarding yes
		SetEnv TMPDIR=%[2]s/tmp PATH=%[2]s/bin:/usr/bin:/bin XDG_DATA_HOME=%[2]s/shell XDG_CONFIG_HOME=%[2]s/shell
	`, s.dir, dir))
	cmd := exec.Command("sh", "-ec", fmt.Sprintf(`mkdir bin %s
		mount -t proc proc /proc
		mount -t tmpfs -o mode=755 run /run
		mkdir /run/sshd
		mount --bind passwd /etc/passwd
		mount --bind vartmp /var/tmp
		noexec() { mount --bind $1 $1; mount -o remount,bind,noexec $1; }
		%s
		exec %s -D -e -f %s`, strings.Join(serverFolders, " "), setup, sshdPath, config))
	cmd.Dir = dir
	sshd := startProcess(s.t, cmd, func(cmd *exec.Cmd) error {
		cmd.SysProcAttr.Cloneflags, cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWPID, syscall.CLONE_NEWNS
		return h.Start(cmd)
	})
	sshd.says("Server listening")
	return &server{h, s, name, sshd}
}

// commands returns the command lines of the server's processes, but for sshd's.
func (v *server) commands() (lines []string) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/root/proc/[0-9]*/cmdline", v.sshd.cmd.Process.Pid))
	if err != nil || len(paths) == 0 {
		v.site.t.Fatalf("cannot list the processes of %s: %v", v.name, err)
	}
	for _, path := range paths {
		if line, _ := os.ReadFile(path); len(line) > 0 && !strings.HasPrefix(string(line), "sshd") { // it may have ended
			lines = append(lines, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return lines
}

// kill sends SIGKILL to the server's first process whose command line matches. Its
// ID outside the server is found by way of its parents.
func (v *server) kill(pattern *regexp.Regexp) {
	for pids := []string{strconv.Itoa(v.sshd.cmd.Process.Pid)}; len(pids) > 0; pids = pids[1:] {
		line, _ := os.ReadFile("/proc/" + pids[0] + "/cmdline") // it may have ended
		if pattern.Match(line) {
			pid, _ := strconv.Atoi(pids[0])
			v.site.Must(syscall.Kill(pid, syscall.SIGKILL))
			return
		}
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", pids[0]))
		pids = append(pids, strings.Fields(string(children))...)
	}
	v.site.t.Fatalf("%s has no process like %v", v.name, pattern)
}

// files returns what is in the folders that the account may write to.
func (v *server) files() (paths []string) {
	for _, folder := range serverFolders {
		entries, err := os.ReadDir(filepath.Join(v.site.dir, v.name, folder))
		v.site.Must(err)
		for _, entry := range entries {
			paths = append(paths, folder+"/"+entry.Name())
		}
	}
	return paths
}

// areClean waits until the servers have no process and no file of a launch.
func areClean(servers ...*server) {
	for _, v := range servers {
		v.site.t.Helper()
		waitFor(v.site.t, "nothing to be left on "+v.name, func() bool { return len(slices.Concat(v.commands(), v.files())) == 0 })
	}
}
