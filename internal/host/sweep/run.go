package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/sweep/internal/template"
)

// termGrace is the time between SIGTERM and SIGKILL at a timeout. It is GNU parallel's.
const termGrace = 350 * time.Millisecond

// The exit statuses that a shell gives a command that it cannot start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// Runner executes tasks on this machine, any number at once. One is enough for a process.
type Runner struct{ guard *child.Guard }

// NewRunner returns a Runner, and starts the helper that kills its tasks if this process dies.
func NewRunner() *Runner { return &Runner{child.NewGuard()} }

// Close stops the helper. Call it when no Run is in progress.
func (r *Runner) Close() { r.guard.Close() }

// Setting is where a task runs. The zero value is this process's folder and environment.
type Setting struct {
	Dir string
	// Env has NAME=VALUE pairs to add.
	Env []string
	// Reset, which is optional, undoes what a failed try has done to the task's files.
	Reset func() error
}

// Run executes t, with its timeout and its retries, and with no standard input. Only the last
// try's output goes to stdout and stderr, each from a goroutine of its own. Files are the caller's job.
//
// The task has its own process group, which is killed when the task ends or times out,
// when ctx ends, and when this process dies. Run still waits for a writer that blocks.
//
// An error means that the task has no result, through no fault of its own: ctx has ended, a
// writer has failed, or this machine cannot start a process. Discard its output then.
func (r *Runner) Run(ctx context.Context, t Task, in Setting, stdout, stderr io.Writer) (Result, error) {
	if t.Problem != "" || len(t.Argv) == 0 {
		return notRun(t, exitCannotRun, cmp.Or(t.Problem, "its command is empty"), stderr)
	}
	var heldOut, heldErr tempfile.Spool
	defer heldOut.Close()
	defer heldErr.Close()
	for range t.Tries - 1 {
		result, err := r.try(ctx, t, in, &heldOut, &heldErr)
		if err != nil {
			return Result{}, err
		}
		if !result.Failed() {
			_, errOut := copyPooled(stdout, heldOut.Reader())
			_, errErr := copyPooled(stderr, heldErr.Reader())
			return result, outputError(t, cmp.Or(errOut, errErr))
		}
		heldOut.Close()
		heldErr.Close()
		if in.Reset != nil {
			if err := in.Reset(); err != nil {
				return Result{}, err
			}
		}
	}
	return r.try(ctx, t, in, stdout, stderr)
}

func (r *Runner) try(ctx context.Context, t Task, in Setting, stdout, stderr io.Writer) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	result := Result{Start: time.Now()}
	out, errOut := &sink{to: stdout}, &sink{to: stderr}
	p, err := r.start(t, in, out, errOut)
	switch {
	case errors.Is(err, syscall.E2BIG):
		return notRun(t, exitCannotRun, "its command is longer than this system allows", stderr)
	case errors.Is(err, exec.ErrNotFound):
		return notRun(t, exitNotFound, "it needs sh, which this machine lacks, or a program that was not found", stderr)
	case err != nil:
		return Result{}, fmt.Errorf("cannot start task %d: %w", t.Seq, err)
	}
	var timeout <-chan time.Time
	if t.Timeout > 0 {
		timeout = time.After(t.Timeout)
	}
	for {
		select {
		case <-timeout:
			result.TimedOut = true
			p.Stop(syscall.SIGTERM, termGrace)
		case <-ctx.Done():
			p.Kill()
			p.Wait()
			return Result{}, context.Cause(ctx)
		case <-p.Done():
			exit := p.Wait()
			if result.Exit, result.Runtime = exit.Code, time.Since(result.Start); exit.Signal != "" {
				result.Signal = exit.Code - 128
			}
			return result, outputError(t, cmp.Or(out.err, errOut.err))
		}
	}
}

// start executes the program directly if it can. Otherwise the shell does: the program may
// be built into it or be a script without #!, and if it is missing, the shell says so.
func (r *Runner) start(t Task, in Setting, stdout, stderr io.Writer) (*child.Process, error) {
	start := func(argv []string) (*child.Process, error) {
		if argv[0] == template.Shell && runtime.GOOS == "windows" {
			argv = append([]string{"sh"}, argv[1:]...)
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = in.Dir, stdout, stderr
		cmd.Env = append(append(cmd.Environ(), "PARALLEL_SEQ="+strconv.Itoa(t.Seq)), in.Env...)
		return child.StartGuarded(cmd, r.guard)
	}
	// Package exec would search this process's PATH, and not the task's.
	setsPath := slices.ContainsFunc(in.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") })
	if !setsPath || strings.Contains(t.Argv[0], "/") {
		if p, err := start(t.Argv); err == nil {
			return p, nil
		}
	}
	return start(append([]string{template.Shell, "-c", `"$@"`, "sh"}, t.Argv...))
}

func notRun(t Task, exit int, why string, stderr io.Writer) (Result, error) {
	_, err := fmt.Fprintf(stderr, "phx: task %d was not run: %s\n", t.Seq, why)
	return Result{Exit: exit, Start: time.Now()}, outputError(t, err)
}

func outputError(t Task, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep the output of task %d: %w", t.Seq, err)
}

// sink takes an output of a task, and remembers whether some of it was lost.
type sink struct {
	to  io.Writer
	err error
}

func (s *sink) Write(p []byte) (int, error) {
	n, err := s.to.Write(p)
	s.err = cmp.Or(s.err, err)
	return n, err
}

// ReadFrom spares each task the two buffers of [io.Copy].
func (s *sink) ReadFrom(r io.Reader) (int64, error) { return copyPooled(s, r) }

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyPooled is [io.Copy] with a buffer that is used again.
func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}
