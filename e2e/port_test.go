//go:build unix

package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// maxSilent is how many connections a node holds that have said nothing.
const maxSilent = 1024

// idleAt opens connections that say nothing. It returns a count of those that the
// node has not closed.
func idleAt(t *testing.T, addr string, count int) *atomic.Int64 {
	var held atomic.Int64
	var readers sync.WaitGroup
	t.Cleanup(readers.Wait)
	for range count {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		held.Add(1)
		readers.Go(func() {
			_, _ = io.Copy(io.Discard, conn)
			held.Add(-1)
		})
	}
	return &held
}

// babbleAt sends random bytes, a connection or a datagram every few milliseconds.
func babbleAt(ctx context.Context, network, addr string, sent *atomic.Int64) {
	noise, junk := rand.NewChaCha8([32]byte{}), make([]byte, 1400)
	for tick := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-tick {
		if conn, err := new(net.Dialer).DialContext(ctx, network, addr); err == nil {
			_, _ = noise.Read(junk)
			if _, err := conn.Write(junk); err == nil {
				sent.Add(1)
			}
			conn.Close()
		}
	}
}

// announceTooMuch has the token, and begins a frame of 4 GiB. It returns once the
// node has hung up.
func (n *node) announceTooMuch() {
	n.t.Helper()
	e, err := link.New(link.Config{Token: n.observer().client.Token})
	if err != nil {
		n.t.Fatal(err)
	}
	conn, err := e.Dial(n.t.Context(), peer.ID{}, []string{n.Addr}, link.Member)
	if err != nil {
		n.t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write([]byte{3, 0xff, 0xff, 0xff, 0xff}); err != nil || conn.Flush() != nil {
		n.t.Fatal("the node hung up too early")
	}
	_, _ = io.Copy(io.Discard, conn)
}

// logFootprint shows a node's resident memory and open files, where /proc has them.
func (n *node) logFootprint(when string) {
	n.t.Helper()
	dir := fmt.Sprintf("/proc/%d/", n.cmd.Process.Pid)
	status, _ := os.ReadFile(dir + "status")
	open, _ := os.ReadDir(dir + "fd")
	n.t.Logf("%s: %s, %d open files", when, strings.Fields(regexp.MustCompile(`VmRSS:.*`).FindString(string(status))), len(open))
}

func TestABesiegedPortLetsMembersIn(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a", "--workers", "0", "--log-level", "info")
	a.logFootprint("at rest")

	ctx, lift := context.WithCancel(t.Context())
	var siege sync.WaitGroup
	defer siege.Wait()
	defer lift()
	first := idleAt(t, a.Addr, 1000)
	var junk atomic.Int64
	for _, network := range []string{"tcp", "udp"} {
		siege.Go(func() { babbleAt(ctx, network, a.Addr, &junk) })
	}
	waitFor(t, "the junk", func() bool { return junk.Load() >= 1000 })
	a.announceTooMuch()
	a.await(&a.stderr, "it announces 4294967295 bytes")
	a.logFootprint("with idle connections and junk")

	b, c := u.join(a, "b", "--links", "tcp"), u.join(a, "c", "--links", "quic")
	if r := u.solve(a, "--n 1000 --min-nodes 2").passes(); len(r.Nodes) != 2 {
		t.Errorf("%+v worked, want b and c", r.Nodes)
	}
	a.logFootprint("after the job")
	t.Logf("%d idle connections were still open", first.Load())

	// More of them push out the oldest.
	more := idleAt(t, a.Addr, 2*maxSilent)
	a.await(&a.stderr, "too many silent connections")
	waitFor(t, "the oldest to be closed", func() bool { return first.Load()+more.Load() <= maxSilent })
	u.join(a, "d", "--links", "tcp")
	a.logFootprint("after 2,048 more, and another join")
	if lines := strings.Count(a.stderr.String(), "\n"); lines > 30 {
		t.Errorf("the node logged %d lines for %d pieces of junk", lines, junk.Load())
	}
	lift()
	terminate(a, b, c)
}

// A node that wakes finds all its links dead and all its timers overdue.
func TestAStoppedNodeComesBackAndHarmsNobody(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"tcp", "quic"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			flags := []string{"--links", kind, "--log-level", "debug"}
			seed := u.start("seed", flags...)
			healthy := []*node{u.join(seed, "a", flags...), u.join(seed, "b", flags...)}
			healthy[0].observer().until("a full mesh", func(s control.Status) bool {
				return len(s.Members) == 3 && !slices.ContainsFunc(s.Members, func(m control.Member) bool { return m.Link == "relay" })
			})

			seed.signal(syscall.SIGSTOP)
			stopped := time.Now()
			for _, n := range healthy {
				n.await(&n.stderr, "state=failed")
			}
			t.Logf("it had failed after %v", time.Since(stopped))
			seed.signal(syscall.SIGCONT)
			woken := time.Now()
			for _, n := range append(healthy, seed) {
				n.observer().idleWith("seed", "a", "b")
			}
			t.Logf("it was back after %v", time.Since(woken))

			u.solve(seed, "--n 500 --min-nodes 3 --links "+kind).exits(0)
			for _, n := range healthy {
				if failures := regexp.MustCompile(`name=.* state=failed`).FindAllString(n.stderr.String(), -1); len(failures) != 1 {
					t.Errorf("%s has seen these failures: %q", n.Name, failures)
				}
			}
		})
	}
}
