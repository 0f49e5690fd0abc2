package sweepjob

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/rpc"
)

// signalWait is how long a task that a signal has ended waits to see whether its host leaves. A
// batch system or a shutdown signals all processes at once, and that is no failure of the task.
const signalWait = 200 * time.Millisecond

// Host is a node that can run sweeps.
type Host struct {
	Node  *node.Node
	Files *distribution.Service
	// Scratch, if set, takes the place of the folder for temporary files.
	Scratch string
	NoExec  bool
}

// Offer has the node run the tasks of sweeps.
func (h Host) Offer() {
	h.Node.Tasks().Offer(taskengine.App{Name: App, Open: func(data []byte) (taskengine.Executor, error) {
		if h.NoExec {
			return nil, host.ErrNoExec
		}
		e := &executor{Host: h}
		return e, rpc.Unmarshal(data, &e.params)
	}})
}

// executor runs one sweep's tasks on one host.
type executor struct {
	Host
	params

	// The first task makes these. Every task passes through mu before it uses them.
	mu      sync.Mutex
	runner  *sweep.Runner
	scratch *scratch
	hasBase bool
}

func (e *executor) prepare(ctx context.Context, call taskengine.Call) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.scratch == nil {
		if e.scratch, err = newScratch(e.Scratch); err != nil {
			return fmt.Errorf("it has no folder for the tasks: %w", err)
		}
		e.runner = sweep.NewRunner()
	}
	if e.Base == nil || e.hasBase {
		return nil
	}
	path, release, err := e.Files.Fetch(ctx, *e.Base, call.Driver)
	if err != nil {
		if errors.Is(call.Fetch(ctx, io.Discard), taskengine.ErrGiveBack) { // the driver has gone, so the fault is not this host's
			return taskengine.ErrGiveBack
		}
		return fmt.Errorf("it cannot get the files of --basefile: %w", err)
	}
	defer release()
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		_, err = archive.UnpackScratch(bufio.NewReader(f), e.scratch.base())
	}
	if e.hasBase = err == nil; err != nil {
		return fmt.Errorf("it cannot unpack the files of --basefile: %w", err)
	}
	return nil
}

func (e *executor) Close() {
	if e.scratch != nil {
		e.runner.Close()
		e.scratch.close()
	}
}

func (e *executor) Run(ctx context.Context, call taskengine.Call) (_ taskexec.Result, err error) {
	var in input
	if err := cmp.Or(rpc.Unmarshal(call.Input, &in), e.prepare(ctx, call)); err != nil {
		return taskexec.Result{}, err
	}
	t, folder, transferred := in.Task, e.scratch.nextFolder(), &tempfile.Spool{}
	defer removeTree(folder)
	defer transferred.Close()
	if err := e.scratch.makeFolder(folder, e.hasBase); err != nil {
		return taskexec.Result{}, fmt.Errorf("it cannot make a task's folder: %w", err)
	}
	if len(t.Transfer) > 0 {
		if t.Problem, err = fetchFiles(ctx, call, transferred, folder); err != nil {
			return taskexec.Result{}, err
		}
	}
	if t.Tries <= 1 { // only a retry needs the archive again
		transferred.Close()
	}
	rewrites := beginRewrites(t, folder)

	contents, stderr := &tempfile.Spool{}, &tempfile.Spool{}
	defer stderr.Close()
	defer func() {
		if err != nil {
			contents.Close()
		}
	}()
	result, err := e.execute(ctx, t, folder, transferred, contents, stderr)
	if err != nil {
		return taskexec.Result{}, err
	}
	returned := &tempfile.Spool{}
	defer returned.Close()
	if problem, err := packReturned(t, folder, returned); err != nil {
		return taskexec.Result{}, err
	} else if problem != nil && !result.Failed() { // a task that has failed is not expected to have its files
		fmt.Fprintf(stderr, "phx: task %d has failed, as its --return cannot be sent: %v\n", t.Seq, problem)
		result.Exit = 1
	}
	out := output{Task: t, Result: result, StdoutBytes: contents.Size(), StderrBytes: stderr.Size()}
	if returned.Size() > 0 {
		out.Rewrites = endRewrites(rewrites)
	}
	if out.Task.Argv = nil; len(out.Rewrites) == 0 {
		out.Task.Transfer = nil
	}
	if stderr.Size()+returned.Size() > 0 {
		if _, err := io.Copy(contents, io.MultiReader(stderr.Reader(), returned.Reader())); err != nil {
			return taskexec.Result{}, fmt.Errorf("cannot keep the output of task %d: %w", t.Seq, err)
		}
	}
	return taskexec.Result{Output: rpc.Marshal(out), Failed: result.Failed(), Attachment: taskexec.Attach(contents)}, nil
}

func (e *executor) execute(ctx context.Context, t sweep.Task, folder string, transferred *tempfile.Spool, stdout, stderr io.Writer) (sweep.Result, error) {
	in := sweep.Setting{
		Env:   []string{"PHX_SCRATCH=" + folder, "PHX_NODE=" + e.Node.Name()},
		Reset: func() error { return e.resetFolder(folder, transferred) },
	}
	if !e.InPlace {
		in.Dir, in.Env = folder, append(in.Env, token.Env+"=")
	}
	result, err := e.runner.Run(ctx, t, in, stdout, stderr)
	if !e.InPlace {
		result.Host = e.Node.Name()
	}
	if err == nil && endedFromOutside(result) {
		select {
		case <-e.Node.Leaving():
			err = taskengine.ErrGiveBack
		case <-ctx.Done():
			err = taskengine.ErrGiveBack
		case <-time.After(signalWait):
		}
	}
	return result, err
}

// resetFolder makes a task's folder as it was before the first try.
func (e *executor) resetFolder(folder string, transferred *tempfile.Spool) error {
	removeTree(folder)
	err := e.scratch.makeFolder(folder, e.hasBase)
	if err == nil && transferred.Size() > 0 {
		_, err = archive.UnpackScratch(transferred.Reader(), folder)
	}
	if err != nil {
		return fmt.Errorf("it cannot make a task's folder again: %w", err)
	}
	return nil
}

// endedFromOutside reports whether the status is that of SIGHUP, SIGINT, SIGKILL or SIGTERM, as a shell passes it on.
func endedFromOutside(r sweep.Result) bool {
	signal := r.Exit - 128
	return !r.TimedOut && (signal == 1 || signal == 2 || signal == 9 || signal == 15)
}

// fetchFiles puts the files of --transferfile into a folder, and their archive into packed.
// problem is set if the driver cannot send them.
func fetchFiles(ctx context.Context, call taskengine.Call, packed *tempfile.Spool, folder string) (problem string, _ error) {
	err := call.Fetch(ctx, packed)
	if cause, ok := errors.AsType[taskengine.AttachError](err); ok {
		return string(cause), nil
	} else if err != nil {
		return "", err
	}
	if _, err := archive.UnpackScratch(packed.Reader(), folder); err != nil {
		return fmt.Sprintf("the files of --transferfile cannot be put into its folder: %v", err), nil
	}
	return "", nil
}

// packReturned packs those files of --return that the task has made. problem names one that it
// has not, or that cannot be packed. err is a failure of this host.
func packReturned(t sweep.Task, folder string, to *tempfile.Spool) (problem, err error) {
	var sources []archive.Source
	for _, f := range t.Return {
		path := filepath.Join(folder, filepath.FromSlash(f.Name))
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			problem = fmt.Errorf("it has made no %s", f.Name)
		} else {
			sources = append(sources, archive.Source{Path: path, Name: filepath.ToSlash(f.Path)})
		}
	}
	if len(sources) == 0 {
		return problem, nil
	}
	write := files.Explained(to.Write, func(cause error) error {
		err = fmt.Errorf("cannot keep the files of task %d: %w", t.Seq, cause)
		return cause
	})
	if _, failure := archive.Pack(write, sources...); failure != nil {
		to.Close()
		problem = failure
	}
	return problem, err
}
