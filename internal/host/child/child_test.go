//go:build unix

package child

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const parentEnv = "PHX_TEST_PARENT"

// family is a command with a descendant. Both hold their output open.
const family = "sleep 600 & echo ready; wait"

func TestMain(m *testing.M) {
	if os.Getenv(parentEnv) == "" {
		os.Exit(m.Run())
	}
	cmd := exec.Command("sh", "-c", family)
	cmd.Stdout = os.Stdout
	if p, err := Start(cmd); err == nil {
		os.Stdout.WriteString("started\n") //nolint:errcheck // the test then fails
		p.Wait()
	}
}

func start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

// startFamily waits for n lines from cmd. gone waits until no process has its output open.
func startFamily(t *testing.T, cmd *exec.Cmd, n int) (p *Process, gone func()) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	cmd.Stdout = w
	p = start(t, cmd)
	w.Close()
	lines := bufio.NewReader(r)
	for range n {
		if _, err := lines.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	return p, func() {
		if rest, err := io.ReadAll(lines); err != nil || len(rest) > 0 {
			t.Errorf("the output ends with %q: %v", rest, err)
		}
	}
}

func TestDescendantsEndWithTheCommand(t *testing.T) {
	p, gone := startFamily(t, exec.Command("sh", "-c", family), 1)
	p.Signal(syscall.SIGTERM)
	if got, want := p.Wait(), (Exit{143, "SIGTERM"}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	gone()

	p, gone = startFamily(t, exec.Command("sh", "-c", "sleep 600 & exit 3"), 0)
	if got := p.Wait(); got != (Exit{Code: 3}) {
		t.Errorf("got %v, want 3", got)
	}
	gone()
}

func TestDescendantsDieWithAKilledParent(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), parentEnv+"=1")
	_, gone := startFamily(t, cmd, 2)
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	gone()
}

func TestASlowWriterLosesNothingAndADaemonIsNotWaitedFor(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip(err)
	}
	// The daemon keeps standard output open, and tells its pid once it is on its own.
	cmd := exec.Command("sh", "-c", `exec 3>&1; echo $(setsid sh -c 'echo $$; exec sleep 600 >&3' &) ; seq 5000`)
	var out strings.Builder
	started := make(chan *Process, 1)
	cmd.Stdout = writerFunc(func(b []byte) {
		if out.Len() == 0 {
			for p := <-started; !p.exited(); {
				runtime.Gosched()
			}
		}
		out.Write(b)
	})
	p := start(t, cmd)
	started <- p
	p.Wait()
	lines := strings.Fields(out.String())
	pid, err := strconv.Atoi(lines[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil || len(lines) != 5001 {
		t.Errorf("got %d lines of 5001; killing the daemon: %v", len(lines), err)
	}
}

func (p *Process) exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.group == nil
}

func TestAMissingCommandIsAnError(t *testing.T) {
	cmd := exec.Command("phx-no-such-command")
	cmd.Stdout = io.Discard
	if _, err := Start(cmd); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}

func TestADaemonHasTimeToLeaveTheGroup(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip(err)
	}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	// The daemon calls setsid only once the shell has gone.
	cmd := exec.Command("sh", "-c", "(while kill -0 $$; do :; done; exec setsid echo alive) &")
	cmd.Stdout = w
	began := time.Now()
	p, err := Start(cmd)
	if w.Close(); err != nil {
		t.Fatal(err)
	}
	p.Wait()
	// A busy machine may keep the daemon from using its time, but must not cut that short.
	const promised = 500 * time.Millisecond
	had := time.Since(began)
	if said, err := io.ReadAll(r); err != nil || string(said) != "alive\n" && had < promised {
		t.Errorf("the daemon had %v, and said %q, %v", had, said, err)
	}
}
