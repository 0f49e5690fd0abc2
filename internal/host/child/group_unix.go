//go:build unix

package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxPipeBytes is the most that a pipe can be made to hold without privileges.
	maxPipeBytes = 1 << 20
	// daemonGrace is how long the rest of a group outlives its command.
	daemonGrace = 500 * time.Millisecond
	daemonPoll  = 5 * time.Millisecond
)

// group is a command's process group, and the shell that guards it.
type group struct {
	id        int
	guard     *Guard
	ownsGuard bool
}

// NewSession returns the attributes of a process that is to have no terminal, and to
// get none of the signals that go to this process's group or session.
func NewSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// NewGroup returns the attributes of a process that is not to get this one's Ctrl-C.
func NewGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func startGroup(cmd *exec.Cmd, guard *Guard) (*group, error) {
	// In a session of its own, a command that asks for a password fails at once.
	// In a mere group it would be stopped for reading this process's terminal.
	cmd.SysProcAttr = NewSession()
	dieWithParent(cmd.SysProcAttr)

	g := &group{guard: guard, ownsGuard: guard == nil}
	if g.ownsGuard {
		g.guard = NewGuard()
	}
	if err := cmd.Start(); err != nil {
		g.stopGuard()
		return nil, err
	}
	g.id = cmd.Process.Pid
	g.guard.watch(g.id)
	return g, nil
}

func (g *group) signal(sig syscall.Signal) {
	_ = syscall.Kill(-g.id, sig) // the group may be empty
}

// awaitDaemons gives the rest of the group a moment to leave it. A daemon's parent may
// exit before the daemon has got as far as setsid(2).
func (g *group) awaitDaemons() {
	for began := time.Now(); syscall.Kill(-g.id, 0) == nil && time.Since(began) < daemonGrace; {
		time.Sleep(daemonPoll)
	}
}

func (g *group) close() {
	g.signal(syscall.SIGKILL)
	g.guard.forget(g.id)
	g.stopGuard()
}

func (g *group) stopGuard() {
	if g.ownsGuard {
		g.guard.Close()
	}
}

func exitOf(state *os.ProcessState) Exit {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return Exit{128 + int(status.Signal()), unix.SignalName(status.Signal())}
	}
	return Exit{Code: state.ExitCode()}
}

// copy passes the output on until its end, or until finish. It then takes what
// the pipe holds, and does not wait for a daemon that has kept the pipe open.
func (o output) copy() {
	if _, err := io.Copy(o.to, o.r); errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = io.Copy(o.to, io.LimitReader(buffered{o.r}, maxPipeBytes)) // the writer knows of its own failure
	}
}

func (o output) finish() {
	_ = o.r.SetReadDeadline(time.Now()) // the pipe is closed if the copy has ended
}

// buffered reads a non-blocking pipe, and ends where it would have to wait.
type buffered struct{ pipe *os.File }

func (b buffered) Read(p []byte) (n int, err error) {
	raw, err := b.pipe.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
