package main

import (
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
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxOutputBytes is the most of a program's output that its result repeats.
const maxOutputBytes = 1 << 20

func (c *cli) servePrograms(h *host) node.Service {
	return program.Serve(c.programNode(h), h.flags.noExec)
}

func (c *cli) programNode(h *host) program.Node {
	return program.Node{Node: h.Node, Files: h.spreader, Platform: h.Membership().Self().Platform, LogLevel: slog.Level(c.logLevel)}
}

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
	if f.checkpointDir != "" && !f.resume && parentconn.Unfinished(f.checkpointDir) {
		return fmt.Errorf("%s has the checkpoints of an unfinished job: use --resume to continue it, or remove them", f.checkpointDir)
	}
	stop, release := stopOnSignals(ctx)
	defer release()

	stdout := c.programStdout()
	output := &programOutput{digest: sha256.New()}
	job := program.Job{
		ID: c.detached.job, Name: program.Name(path), Source: source, Args: args, Where: f.where, Detached: c.detached.job != "",
		Options: parentconn.Options{
			MinNodes: f.minNodes.n, NoBalance: f.noBalance,
			CheckpointEvery: time.Duration(f.checkpointEvery), CheckpointDir: f.checkpointDir, Resume: f.resume,
		},
		Stdin: os.Stdin, Stdout: io.MultiWriter(output, stdout), Stderr: besideConsole{c.console, c.console.w},
		Labelled: child.WriterFunc(stdout.writeLines), Messages: c.console, Abort: stop.now,
	}
	if job.ID == "" {
		job.ID = engine.NewJobID(job.Name)
	}
	report, err := c.driveProgram(stop, f, job)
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
func (c *cli) driveProgram(stop *stopper, f *runFlags, job program.Job) (report cell.Report, err error) {
	h := &host{flags: f.node}
	h.flags.noExec = true // this node takes no copies
	attach := func(n *node.Node) {
		h.Node = n
		n.Attach(c.serveCopies(h))
	}
	err = c.withDriver(stop, f, attach, func(d driverNode) (err error) {
		if d.works && h.Membership().Self().Matches(f.where) {
			if job.Workers = f.node.workers.n; !f.node.workers.given {
				job.Workers = machine.CPUs()
			}
		}
		view := &programView{console: c.console, folder: f.checkpointDir}
		defer view.close()
		job.OnProgress = view.onProgress
		ctx, cancel := context.WithCancelCause(stop.gently)
		defer cancel(nil)
		go func() {
			select {
			case <-d.Leaving():
				cancel(fmt.Errorf("%w: its driver was told to leave", cell.ErrCanceled))
			case <-ctx.Done():
			}
		}()
		report, err = program.Run(ctx, c.programNode(h), job)
		return err
	})
	return report, err
}

// buildProgram returns the binaries that a program has for those members.
func (c *cli) buildProgram(ctx context.Context, path string, members []discovery.Member) (binaries []string, cleanup func(), err error) {
	source, err := program.Open(path)
	if err != nil {
		return nil, nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}, func() {}, nil
	}
	var platforms []string
	var discards []func()
	var failures []error
	for _, m := range members {
		if m.Role != discovery.Host || slices.Contains(platforms, m.Platform) {
			continue
		}
		platforms = append(platforms, m.Platform)
		binary, discard, err := source.Build(ctx, m.Platform, func(news string) { c.console.printf("%s", news) })
		if err != nil {
			failures = append(failures, err)
			continue
		}
		binaries, discards = append(binaries, binary), append(discards, discard)
	}
	if len(binaries) == 0 && len(failures) > 0 {
		return nil, nil, failures[0]
	}
	for _, err := range failures {
		c.console.printf("some members will sit this job out: %v", err)
	}
	return binaries, func() {
		for _, discard := range discards {
			discard()
		}
	}, nil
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
