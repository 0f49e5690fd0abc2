package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxOutputBytes is the most of a program's output that its result repeats.
const maxOutputBytes = 1 << 20

// runProgram is `phx run PATH -- args`.
func (c *cli) runProgram(ctx context.Context, f *runFlags, path string, args []string) error {
	paths := []string{path}
	if c.detached.Builds != nil {
		paths = c.detached.Builds
	}
	source, err := program.Open(paths...)
	if err != nil {
		return err
	}
	// The job that would refuse the folder may come only after hours.
	if f.job.CheckpointDir != "" && !f.job.Resume && parentconn.Unfinished(f.job.CheckpointDir) {
		return fmt.Errorf("%s has the checkpoints of an unfinished job: use --resume to continue it, or remove them", f.job.CheckpointDir)
	}

	stdout := c.programStdout()
	digest := sha256.New()
	var head []byte // of the output, with one byte more if that is too long
	keepHead := child.WriterFunc(func(b []byte) error {
		head = append(head, b[:min(len(b), maxOutputBytes+1-len(head))]...)
		return nil
	})
	job := program.Job{
		ID: c.detached.Job, Name: program.Name(path), Source: source, Args: args, Options: f.job, Detached: c.detached.Job != "",
		Stdin: os.Stdin, Stdout: io.MultiWriter(digest, keepHead, stdout), Stderr: besideConsole{c.console, c.console.w},
		Labelled: child.WriterFunc(stdout.writeLines), Messages: c.console,
	}
	if job.Detached { // its standard input is its host's
		job.Attempt, job.FolderIsLocal, job.WaitForRoom, job.Name = c.detached.Attempt, f.hostsFolder, f.node.WaitForRoom, c.detached.App
		job.CheckpointCopies = f.node.CheckpointCopies
		if job.Stdin, err = os.Open(os.DevNull); err != nil {
			return err
		}
		defer job.Stdin.Close()
	} else {
		job.ID = engine.NewJobID(job.Name)
	}
	report, err := c.driveProgram(ctx, f, job)
	switch {
	case errors.Is(err, program.ErrUsage):
		return relayedError{err, exitUsage}
	case report.Job == "":
		return err
	}
	r := programResult{jobResult: newJobResult(report, report.Elapsed.Seconds(), err == nil, hex.EncodeToString(digest.Sum(nil)))}
	if len(head) <= maxOutputBytes {
		r.Output = new(string(head))
	}
	if err == nil && !c.json {
		fmt.Fprint(c.console, r.summary())
	}
	return errors.Join(err, c.print(r))
}

// driveProgram leaves the work that `phx run` would do itself to the first process.
func (c *cli) driveProgram(ctx context.Context, f *runFlags, job program.Job) (report cell.Report, err error) {
	var parent program.Node
	f.app, f.node.JobID, f.isProgram = job.Name, job.ID, true
	f.node.Attach = func(n *node.Node) {
		parent = bootstrap.Options{NoExec: true, LogLevel: slog.Level(c.logLevel)}.AttachFiles(n)
	}
	err = c.withDriver(ctx, f, func(stop *stopper, n *node.Node, _ int) (err error) {
		if c.worksHere(f) && n.Membership().Self().Matches(f.job.Where) {
			job.Workers = max(0, cmp.Or(f.node.Workers, machine.CPUs()))
		}
		job.OnProgress, job.Abort = c.detached.reporting(showProgram(c.console, f.shownFolder())), stop.now
		defer c.console.setStatus("")
		ctx := stop.gently
		if !job.Detached {
			ctx, job.Interrupted = stop.now, stop.gently.Done()
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer n.OnLeave(func() { cancel(fmt.Errorf("%w: its driver was told to leave", cell.ErrCanceled)) })()
		report, err = program.Run(ctx, parent, job)
		return err
	})
	return report, err
}

type programResult struct {
	Output *string `json:"output"`
	jobResult
}

// text is empty, since the program has printed its result itself.
func (programResult) text() string { return "" }

func (r programResult) summary() string {
	text := fmt.Sprintf("job %s took %.3f s\n", r.Job, r.Seconds)
	if r.Unsaved > 0 {
		text += r.unsavedNote() + "\n"
	}
	if slices.ContainsFunc(r.Nodes, func(n nodeResult) bool { return n.Tasks > 0 }) {
		text += r.nodeTable()
	}
	return text
}

// showProgram returns a function that shows a program's wait for its nodes, and then each of
// its jobs on cells. It takes the zero Progress for the end of what it shows.
func showProgram(c *console, checkpointDir string) func(cell.Progress) {
	var view *progressView
	checkpointed := false // once a job has had one, the next does not announce its own
	return func(p cell.Progress) {
		if p.Job == "" && p.Waiting == "" {
			view = nil
			c.setStatus("")
			return
		}
		if view == nil || p.Job != view.shown.Job {
			view = newProgressView(c, checkpointDir)
			view.introduced, view.checkpointShown = true, checkpointed
		}
		checkpointed = checkpointed || p.Checkpoints > 0
		view.onProgress(p)
	}
}

// programStdout returns where a program's standard output goes.
func (c *cli) programStdout() besideConsole {
	switch out := newConsole(c.stdout); {
	case c.json: // which has standard output to itself
		return besideConsole{c.console, c.console.w}
	case out.width != nil:
		return besideConsole{c.console, c.stdout}
	default: // a full pipe must not hold up the node's log
		return besideConsole{out, c.stdout}
	}
}
