//go:build unix

package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/routing/link"
)

const loopback = "127.0.0.1:0"

// user is somebody new to phx, with an empty home folder that is also the
// working folder of the commands.
type user struct {
	t    *testing.T
	home string
	env  []string

	// These are for the machine that the user sits at.
	launch  func(*exec.Cmd) error
	network link.Network // nil for the real one
}

// newUser takes additions to the environment, as NAME=value.
func newUser(t *testing.T, env ...string) *user {
	home := t.TempDir()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PHX_") || strings.HasPrefix(v, "XDG_CACHE_HOME=")
	})
	own := []string{"HOME=" + home, "XDG_CONFIG_HOME=" + filepath.Join(home, ".config")}
	return &user{t: t, home: home, env: slices.Concat(inherited, own, env), launch: (*exec.Cmd).Start}
}

// ownToken is an addition to the environment, for users who share a cluster. No other test has that
// token: nodes go on dialing a dead member, and would join the cluster of whoever gets its port next.
func ownToken(t *testing.T) string { return "PHX_TOKEN=the token of " + t.Name() }

// phx starts a command, whose arguments are the words of line and then extra.
func (u *user) phx(line string, extra ...string) *process {
	u.t.Helper()
	path, err := buildPhx()
	if err != nil {
		u.t.Fatal(err)
	}
	cmd := exec.Command(path, append(strings.Fields(line), extra...)...)
	cmd.Dir, cmd.Env = u.home, u.env
	return startProcess(u.t, cmd, u.launch)
}

func (u *user) path(name string) string { return filepath.Join(u.home, name) }

func (u *user) writeFile(name, content string) {
	u.t.Helper()
	if err := os.WriteFile(u.path(name), []byte(content), 0o600); err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) readFile(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(u.path(name))
	if err != nil {
		u.t.Fatal(err)
	}
	return string(data)
}

// node is a `phx start` or `phx join` that has become a member.
type node struct {
	*process
	user *user
	Name string
	Addr string
}

// start founds a cluster. Like all nodes here, it has one worker and listens on
// loopback, unless flags say otherwise.
func (u *user) start(name string, flags ...string) *node {
	u.t.Helper()
	return u.member(u.spawnNode("start", name, flags))
}

func (u *user) join(seed *node, name string, flags ...string) *node {
	u.t.Helper()
	return u.member(u.spawnNode("join --seed "+seed.Addr, name, flags))
}

// joinAll starts the nodes at the same moment.
func (u *user) joinAll(seed *node, names ...string) []*node {
	u.t.Helper()
	var started []*process
	for _, name := range names {
		started = append(started, u.spawnNode("join --seed "+seed.Addr, name, nil))
	}
	var nodes []*node
	for _, p := range started {
		nodes = append(nodes, u.member(p))
	}
	return nodes
}

func (u *user) spawnNode(verb, name string, flags []string) *process {
	u.t.Helper()
	return u.phx(verb+" --json --workers 1 --listen "+loopback+" --name "+name, flags...)
}

func (u *user) member(p *process) *node {
	u.t.Helper()
	n := decode[node](p)
	n.process, n.user = p, u
	return &n
}

// terminate sends SIGTERM to the nodes at once, and demands that each exits with 0.
func terminate(nodes ...*node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		n.signal(syscall.SIGTERM)
	}
	for _, n := range nodes {
		n.exits(0)
	}
}

// kill sends SIGKILL to the nodes at once.
func kill(nodes ...*node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		n.signal(syscall.SIGKILL)
	}
}

// observer asks a node what `phx status` does, without a process for each look.
type observer struct {
	t      *testing.T
	client control.Client
}

func (n *node) observer() observer { return n.user.observe(n.Addr) }

func (u *user) observe(addr string) observer {
	u.t.Helper()
	token := strings.TrimSpace(u.phx("token").exits(0).stdout.String())
	return observer{u.t, control.Client{Seeds: []string{addr}, Token: token, Network: u.network}}
}

// until returns the first status that satisfies done.
func (o observer) until(what string, done func(control.Status) bool) (status control.Status) {
	o.t.Helper()
	waitFor(o.t, what, func() bool {
		var err error
		start := time.Now()
		if status, err = o.client.Status(o.t.Context()); err != nil {
			o.t.Fatalf("waiting for %s: %v", what, err)
		}
		if done(status) {
			return true
		}
		// A look is a TLS handshake. Where that is slow, the nodes need the CPUs more.
		time.Sleep(min(5*time.Since(start), time.Second/4))
		return false
	})
	return status
}

// idleWith waits until there are no jobs, and exactly these members.
func (o observer) idleWith(names ...string) {
	o.t.Helper()
	slices.Sort(names)
	o.until("an idle cluster of "+strings.Join(names, ", "), func(s control.Status) bool {
		var present []string
		for _, m := range s.Members {
			present = append(present, m.Name)
		}
		slices.Sort(present)
		return len(s.Jobs) == 0 && slices.Equal(present, names)
	})
}

// lists waits until the node knows of the job. Its driver tells each member by itself.
func (o observer) lists(id string) {
	o.t.Helper()
	o.until("the job "+id, func(s control.Status) bool {
		return slices.ContainsFunc(s.Jobs, func(j control.Job) bool { return j.ID == id })
	})
}

// sparePort returns a loopback address that stays free while nobody listens there.
// It lies below the ports that the system hands out, and the test holds the next
// port, which keeps other tests from choosing the same.
func sparePort(t *testing.T) string {
	t.Helper()
	const first, end = 21000, 22000
	addr := func(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
	for port := first; port < end; port += 2 {
		claim, err := net.Listen("tcp", addr(port+1))
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if probe, err := net.Listen("tcp", addr(port)); err == nil {
			probe.Close()
			return addr(port)
		}
	}
	t.Fatalf("no port from %d to %d is free", first, end)
	return ""
}

// deadPort returns a loopback address where nobody can connect. The test keeps
// the port bound without listening, so that no other process is given it.
func deadPort(t *testing.T) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	syscall.CloseOnExec(fd)
	t.Cleanup(func() { syscall.Close(fd) })
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	addr := net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*syscall.SockaddrInet4).Port}
	return addr.String()
}
