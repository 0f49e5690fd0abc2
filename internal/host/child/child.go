// Package child runs processes that do not outlive this one.
//
// child.go starts and signals a process, which may be this very program. group_*.go
// keeps track of its descendants, guard_*.go kills them when this process dies, and
// writers.go has writers for its output.
package child

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Process is a running command, with the processes that it has started. Those
// are killed when the command exits, and all of them when this process dies, in
// whatever way. On Unix, one that makes a process group of its own escapes.
type Process struct {
	cmd     *exec.Cmd
	guard   *Guard // nil if the command is to have its own
	outputs []output
	done    chan struct{}
	exit    Exit // set before done is closed

	mu    sync.Mutex
	group *group // nil once the command has exited
}

// Exit is how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number if a signal ended it, as in a shell.
	Code int `json:"code"`
	// Signal is a name such as SIGKILL, or empty.
	Signal string `json:"signal,omitempty"`
}

func (e Exit) String() string {
	if e.Signal != "" {
		return "ended by " + e.Signal
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// output is a pipe from the command, and where its bytes go.
type output struct {
	r, w *os.File
	to   io.Writer
}

// Start starts cmd, away from this process's terminal and its Ctrl-C. It sets
// cmd.SysProcAttr, and calls cmd.Wait.
//
// cmd.Stdout and cmd.Stderr are written by a goroutine each. A slow writer holds
// the command up and loses nothing; one that fails breaks the command's pipe.
func Start(cmd *exec.Cmd) (*Process, error) { return StartGuarded(cmd, nil) }

// StartGuarded is [Start] for one of many short commands. They share guard, where each
// would otherwise cost a second process.
func StartGuarded(cmd *exec.Cmd, guard *Guard) (*Process, error) {
	p := &Process{cmd: cmd, guard: guard, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.done)
		// Linux signals a child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.start()
		if started <- err; err == nil {
			p.supervise()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start() (err error) {
	defer func() {
		for _, o := range p.outputs {
			if o.w.Close(); err != nil {
				o.r.Close()
			}
		}
	}()
	// The pipes of package exec would either wait for every descendant, or cut a
	// slow writer short.
	for _, to := range []*io.Writer{&p.cmd.Stdout, &p.cmd.Stderr} {
		if _, direct := (*to).(*os.File); direct || *to == nil {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		p.outputs = append(p.outputs, output{r, w, *to})
		*to = w
	}
	p.group, err = startGroup(p.cmd, p.guard)
	return err
}

func (p *Process) supervise() {
	var copying sync.WaitGroup
	for _, o := range p.outputs {
		copying.Go(func() {
			defer o.r.Close()
			o.copy()
		})
	}
	_ = p.cmd.Wait() // ProcessState has the outcome
	p.exit = exitOf(p.cmd.ProcessState)
	p.group.awaitDaemons()
	p.mu.Lock()
	p.group.close()
	p.group = nil
	p.mu.Unlock()
	for _, o := range p.outputs {
		o.finish()
	}
	copying.Wait()
}

// Signal signals the command and its descendants, unless it has exited. Windows
// has only a kill, and Ctrl-Break for every other signal.
func (p *Process) Signal(sig syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.group != nil {
		p.group.signal(sig)
	}
}

// Kill is Signal with SIGKILL.
func (p *Process) Kill() { p.Signal(syscall.SIGKILL) }

// Stop sends sig, and kills the command if it has not exited after grace.
func (p *Process) Stop(sig syscall.Signal, grace time.Duration) {
	p.Signal(sig)
	time.AfterFunc(grace, p.Kill)
}

// Done is closed when the command has exited, and all its output is written.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for Done. It may be called any number of times.
func (p *Process) Wait() Exit {
	<-p.done
	return p.exit
}

// Self is [exec.CommandContext] for the program that is running. It never runs
// another file that has since been put at the program's path.
func Self(ctx context.Context, args ...string) *exec.Cmd {
	path, err := selfPath()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Args[0], cmd.Err = os.Args[0], err
	return cmd
}

// OpenSelf opens the file that [Self] runs.
func OpenSelf() (*os.File, error) {
	path, err := selfPath()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}
