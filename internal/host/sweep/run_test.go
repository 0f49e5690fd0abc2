//go:build unix

package sweep_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/sweep"
)

func newRunner(t testing.TB) *sweep.Runner {
	r := sweep.NewRunner()
	t.Cleanup(r.Close)
	return r
}

func script(text string) sweep.Task { return sweep.Task{Seq: 1, Argv: []string{"/bin/sh", "-c", text}} }

func TestATaskGetsItsFolderAndEnvironment(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "ls"), []byte("#!/bin/sh\necho $PWD $A $PARALLEL_SEQ; echo oops >&2; exit 3"), 0o777))
	for _, program := range []string{"ls", "./ls"} {
		var out, errOut strings.Builder
		result, err := newRunner(t).Run(t.Context(), sweep.Task{Seq: 7, Argv: []string{program}}, sweep.Setting{Dir: dir, Env: []string{"A=b", "PATH=" + dir}}, &out, &errOut)
		if err != nil || result.Exit != 3 || out.String() != dir+" b 7\n" || errOut.String() != "oops\n" {
			t.Errorf("%s gave %+v, %v, %q and %q", program, result, err, &out, &errOut)
		}
	}
}

func TestATaskThatCannotRunFailsAndSaysWhy(t *testing.T) {
	for want, task := range map[string]sweep.Task{
		"not found":   {Argv: []string{"no-such-program"}},
		"bad column":  {Problem: "bad column"},
		"longer than": {Argv: []string{"true", strings.Repeat("x", 8<<20)}},
	} {
		var errOut strings.Builder
		result, err := newRunner(t).Run(t.Context(), task, sweep.Setting{}, io.Discard, &errOut)
		if err != nil || result.Exit < 126 || !strings.Contains(errOut.String(), want) {
			t.Errorf("got %+v, %v and %q; want %q", result, err, &errOut, want)
		}
	}
}

func TestAFaultOfTheMachineIsNoResult(t *testing.T) {
	full := files.IOFunc(func([]byte) (int, error) { return 0, errors.New("disk full") })
	_, err := newRunner(t).Run(t.Context(), script("echo"), sweep.Setting{}, full, io.Discard)
	wantError(t, err, "disk full")
	_, err = newRunner(t).Run(t.Context(), script("echo"), sweep.Setting{Dir: filepath.Join(t.TempDir(), "gone")}, io.Discard, io.Discard)
	wantError(t, err, "cannot start task 1")
}

// stubborn is a script with a descendant. Both ignore SIGTERM, and hold the pipe "alive" open.
// It first prints more than a pipe holds, so that it goes on only once its start is complete.
const stubborn = "trap '' TERM; head -c 2000000 /dev/zero; exec 3>alive; sleep 600 & echo >&3; wait"

// awaitStubborn waits until that script runs in dir. The function waits until its processes are gone.
func awaitStubborn(t *testing.T, dir string) (awaitEnd func()) {
	pipe, err := os.Open(filepath.Join(dir, "alive"))
	must(t, err)
	t.Cleanup(func() { pipe.Close() })
	_, err = bufio.NewReader(pipe).ReadString('\n')
	must(t, err)
	return func() {
		_ = pipe.SetReadDeadline(time.Now().Add(time.Minute)) // macOS has none for such a pipe
		_, err := io.ReadAll(pipe)
		must(t, err)
	}
}

func folderWithPipe(t *testing.T) string {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(dir, "alive"), 0o666))
	return dir
}

func TestCancelKillsTheWholeGroup(t *testing.T) {
	dir, runner := folderWithPipe(t), newRunner(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		_, err := runner.Run(ctx, script(stubborn), sweep.Setting{Dir: dir}, io.Discard, io.Discard)
		ended <- err
	}()
	awaitEnd := awaitStubborn(t, dir)
	cancel()
	awaitEnd()
	wantError(t, <-ended, "canceled")
}

func TestATimeoutKillsTheWholeGroupOnEachTry(t *testing.T) {
	dir := folderWithPipe(t)
	pipe, err := os.OpenFile(filepath.Join(dir, "alive"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()
	task := script(stubborn)
	task.Timeout, task.Tries = 100*time.Millisecond, 2
	began := time.Now()
	result, err := newRunner(t).Run(t.Context(), task, sweep.Setting{Dir: dir}, io.Discard, io.Discard)
	if err != nil || !result.TimedOut || result.Signal == 0 || result.Start.Sub(began) < task.Timeout {
		t.Errorf("got %+v, %v", result, err)
	}
	_ = pipe.SetReadDeadline(time.Now().Add(time.Minute)) // as above
	_, err = io.ReadAll(pipe)
	must(t, err)
}

func TestTasksDieWithTheirRunner(t *testing.T) {
	first, second := folderWithPipe(t), folderWithPipe(t)
	// The short task in between has to be forgotten, and the other two must not.
	cmd := exec.Command(filepath.Join(selfAsMap(t), "map"), "-j2", ":::", "cd '"+first+"'; "+stubborn, "true", "cd '"+second+"'; "+stubborn)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }) // it reports the kill
	awaitFirst, awaitSecond := awaitStubborn(t, first), awaitStubborn(t, second)
	must(t, cmd.Process.Kill())
	awaitFirst()
	awaitSecond()
}

func BenchmarkTrue(b *testing.B) {
	if _, err := runLocally([]string{"-j2", "true"}, strings.NewReader(strings.Repeat("x\n", b.N)), io.Discard, io.Discard); err != nil {
		b.Fatal(err)
	}
}
