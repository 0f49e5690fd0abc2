package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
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
	if c.detached.builds != nil {
		paths = c.detached.builds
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
	output := &programOutput{digest: sha256.New()}
	job := program.Job{
		ID: c.detached.job, Name: program.Name(path), Source: source, Args: args, Options: f.job, Detached: c.detached.job != "",
		Stdin: os.Stdin, Stdout: io.MultiWriter(output, stdout), Stderr: besideConsole{c.console, c.console.w},
		Labelled: child.WriterFunc(stdout.writeLines), Messages: c.console,
	}
	job.Options.MinNodes = f.minNodes.n
	if job.ID == "" {
		job.ID = engine.NewJobID(job.Name)
	}
	report, err := c.driveProgram(ctx, f, job)
	switch {
	case errors.Is(err, program.ErrUsage):
		return relayedError{err, exitUsage}
	case report.Job == "":
		return err
	}
	r := programResult{jobResult: newJobResult(report, report.Elapsed.Seconds(), err == nil, hex.EncodeToString(output.digest.Sum(nil)))}
	if output.size <= maxOutputBytes {
		r.Output = new(string(output.head))
	}
	if err == nil && !c.json {
		fmt.Fprint(c.console, r.summary())
	}
	return errors.Join(err, c.print(r))
}

// driveProgram leaves the work that `phx run` would do itself to the first process.
func (c *cli) driveProgram(ctx context.Context, f *runFlags, job program.Job) (report cell.Report, err error) {
	var parent program.Node
	f.node.Attach = func(n *node.Node) {
		parent = bootstrap.Options{NoExec: true, LogLevel: slog.Level(c.logLevel)}.AttachFiles(n)
	}
	err = c.withDriver(ctx, f, func(stop *stopper, n *node.Node, _ int) (err error) {
		if c.worksHere(f) && n.Membership().Self().Matches(f.job.Where) {
			job.Workers = max(0, cmp.Or(f.node.Workers, machine.CPUs()))
		}
		view := &programView{console: c.console, folder: f.job.CheckpointDir}
		defer view.close()
		job.OnProgress, job.Abort = view.onProgress, stop.now
		ctx, cancel := context.WithCancelCause(stop.gently)
		defer cancel(nil)
		defer n.OnLeave(func() { cancel(fmt.Errorf("%w: its driver was told to leave", cell.ErrCanceled)) })()
		report, err = program.Run(ctx, parent, job)
		return err
	})
	return report, err
}

// programOutput takes note of what the first process prints.
type programOutput struct {
	digest hash.Hash
	head   []byte
	size   int64
}

func (o *programOutput) Write(b []byte) (int, error) {
	if o.size += int64(len(b)); o.size <= maxOutputBytes {
		o.head = append(o.head, b...)
	}
	return o.digest.Write(b)
}

type programResult struct {
	Output *string `json:"output"`
	jobResult
}

// text is empty, since the program has printed its result itself.
func (programResult) text() string { return "" }

func (r programResult) summary() string {
	text := fmt.Sprintf("job %s took %.3f s\n", r.Job, r.Seconds)
	if slices.ContainsFunc(r.Nodes, func(n nodeResult) bool { return n.Tasks > 0 }) {
		text += r.nodeTable()
	}
	return text
}

// programView shows a program's wait for its nodes, and then each of its jobs on cells.
type programView struct {
	console *console
	folder  string
	job     string
	view    *progressView
	// checkpointed is set once a job has had one, so that the next does not announce its own.
	checkpointed bool
}

// onProgress takes the zero Progress for the end of what it shows.
func (v *programView) onProgress(p cell.Progress) {
	if p.Job == "" && p.Waiting == "" {
		v.close()
		return
	}
	if v.view == nil || p.Job != v.job {
		v.job, v.view = p.Job, newProgressView(v.console, v.folder)
		v.view.introduced, v.view.checkpointShown = true, v.checkpointed
	}
	v.checkpointed = v.checkpointed || p.Checkpoints > 0
	v.view.onProgress(p)
}

func (v *programView) close() {
	if v.view != nil {
		v.view.close()
		v.view = nil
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
