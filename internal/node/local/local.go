// Package local runs worker processes on this machine that end with their parent, for
// `phx run --local`, bench and the demo.
//
// A worker's standard input is a pipe from the parent. A byte on it asks the worker to
// leave. Its end means that the parent has gone, in whatever way: the system closes the
// pipe even after a kill -9. So a worker can hand its cells over first, where a
// process of package child is killed with its parent.
package local

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/token"
)

// Follow is the worker's side. It calls leave if the parent asks for that, and
// returns when the parent has gone.
func Follow(stdin io.Reader, leave func()) {
	if n, _ := stdin.Read(make([]byte, 1)); n > 0 {
		leave()
		_, _ = io.Copy(io.Discard, stdin) // an error is an end too
	}
}

// Workers is the parent's side. It is for one goroutine at a time.
type Workers struct {
	Token string
	// Log gets the workers' output, in whole lines.
	Log io.Writer
	// Quiet keeps the end of a worker from being logged.
	Quiet bool

	started map[string]worker
	running sync.WaitGroup
	present atomic.Int32
	closing atomic.Bool
}

type worker struct {
	process *os.Process
	stdin   io.Writer
}

// Start runs this program once for each name, with those arguments. They must make it a
// node that prints a line of JSON once it is a member, and calls [Follow]. Start returns
// when all are members, or have been killed.
func (w *Workers) Start(ctx context.Context, args map[string][]string) error {
	joined := make(chan error, len(args))
	w.present.Add(int32(len(args)))
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if err := w.start(name, args[name], joined); err != nil {
			return err
		}
	}
	for range args {
		select {
		case err := <-joined:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// start starts one worker, and later sends to joined why it could not become a
// member, or nil.
func (w *Workers) start(name string, args []string, joined chan<- error) error {
	cmd := child.Self(context.Background(), append(args, "--name", name)...)
	// Anybody on the machine can read a command line, but not an environment.
	cmd.Env = append(os.Environ(), token.Env+"="+w.Token)
	// The driver alone gets a Ctrl-C, and ends the job before the workers would start handing it around.
	cmd.SysProcAttr = child.NewGroup()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	if w.started == nil {
		w.started = map[string]worker{}
	}
	w.started[name] = worker{cmd.Process, stdin}
	w.running.Go(func() {
		member := false
		var reason []byte
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				break
			}
			switch {
			case !member && bytes.HasPrefix(line, []byte("{")):
				member = true
				joined <- nil
			case !member && bytes.HasPrefix(line, []byte("phx: ")):
				reason = line[len("phx: "):]
			default:
				_, _ = w.Log.Write(line) // the log has nowhere to report to
			}
		}
		_ = cmd.Wait() // cmd.ProcessState has the outcome
		if !member && cmd.ProcessState.Exited() {
			joined <- fmt.Errorf("%s (%v)", strings.TrimSpace(string(reason)), cmd.ProcessState)
			return
		}
		w.ended(name, cmd.ProcessState)
		if !member {
			joined <- nil // it was killed, which a run survives at any time
		}
	})
	return nil
}

// ended logs a worker that has gone before its time.
func (w *Workers) ended(name string, how *os.ProcessState) {
	last := w.present.Add(-1) == 0
	if w.Quiet || w.closing.Load() {
		return
	}
	if !how.Success() {
		fmt.Fprintf(w.Log, "the local worker %s has ended (%v)\n", name, how)
	}
	if last {
		fmt.Fprintln(w.Log, "no local worker is left: unless the cluster has other workers, the job waits for a `phx join`")
	}
}

// Present counts the workers that have not exited.
func (w *Workers) Present() int { return int(w.present.Load()) }

// Leave asks a worker to leave, unless it is gone already.
func (w *Workers) Leave(name string) { _, _ = w.started[name].stdin.Write([]byte{'\n'}) }

// Kill kills a worker, unless it is gone already.
func (w *Workers) Kill(name string) { _ = w.started[name].process.Kill() }

// Close waits until all workers have exited. They leave gracefully, because they may
// have cells of other people's jobs, and are killed after limit or when ctx ends.
func (w *Workers) Close(ctx context.Context, limit time.Duration) {
	w.closing.Store(true)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for name := range w.started {
		if ctx.Err() == nil {
			w.Leave(name)
		}
		defer context.AfterFunc(ctx, func() { w.Kill(name) })()
	}
	w.running.Wait()
}
