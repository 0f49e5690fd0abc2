//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	// patience bounds every wait. Only a failing test comes near it.
	patience = 45 * time.Second
	// pollEvery is how often a wait looks at its condition.
	pollEvery = 25 * time.Millisecond
)

// waitFor returns once done reports true.
func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(pollEvery); !done(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// process is a running command. It is killed when its test ends, and its
// output is shown if the test has failed.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

func startProcess(t *testing.T, cmd *exec.Cmd, start func(*exec.Cmd) error) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	// A group of its own, as a shell gives a job: see pressCtrlC.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := start(cmd); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // cmd.ProcessState has the outcome
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		<-p.exited
		if t.Failed() {
			t.Logf("%v: %v\n%s%s", p, cmd.ProcessState, &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) String() string { return "`phx " + strings.Join(p.cmd.Args[1:], " ") + "`" }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal %v: %v", p, err)
	}
}

// pressCtrlC interrupts the whole process group, as a terminal does.
func (p *process) pressCtrlC() {
	p.t.Helper()
	if err := syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT); err != nil {
		p.t.Fatalf("interrupt %v: %v", p, err)
	}
}

// await returns what out holds once that contains text.
func (p *process) await(out *transcript, text string) string {
	p.t.Helper()
	waitFor(p.t, fmt.Sprintf("%v to print %q", p, text), func() bool { return !p.running() || strings.Contains(out.String(), text) })
	if !strings.Contains(out.String(), text) {
		p.t.Fatalf("%v exited without printing %q", p, text)
	}
	return out.String()
}

// says waits until the process has written text to standard error.
func (p *process) says(text string) {
	p.t.Helper()
	p.await(&p.stderr, text)
}

// exits waits for the process, and demands that exit code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.signal(syscall.SIGQUIT) // for its goroutines' stacks
		<-p.exited
		p.t.Fatalf("%v did not exit", p)
	}
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Fatalf("%v: %v, want exit code %d", p, p.cmd.ProcessState, code)
	}
	return p
}

// computes is exits(0) for a compiler, or a job that needs seconds of CPU time. Among
// the other tests, such a process may get a thirtieth of a core.
func (p *process) computes() *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(4 * patience):
	}
	return p.exits(0)
}

// fails demands that exit code, no result, and one message that has all the
// phrases and is the last thing printed.
func (p *process) fails(code int, phrases ...string) {
	p.t.Helper()
	p.exits(code)
	before, message, _ := strings.Cut("\n"+p.stderr.String(), "\nphx: ")
	if strings.Count(message, "\n") != 1 || p.stdout.String() != "" {
		p.t.Errorf("%v did not end with exactly one line of error", p)
	}
	for _, noise := range []string{"goroutine ", "panic", "Usage:"} {
		if strings.Contains(before+message, noise) {
			p.t.Errorf("%v printed %q", p, noise)
		}
	}
	for _, phrase := range phrases {
		if !strings.Contains(message, phrase) {
			p.t.Errorf("%v: the message %q lacks %q", p, message, phrase)
		}
	}
}

// decode reads the one JSON object that p has printed.
func decode[T any](p *process) (v T) {
	p.t.Helper()
	out := p.await(&p.stdout, "\n")
	if err := json.Unmarshal([]byte(out), &v); err != nil || strings.Count(out, "\n") != 1 {
		p.t.Fatalf("%v printed %q, want one line of JSON: %v", p, out, err)
	}
	return v
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buf.String()
}
