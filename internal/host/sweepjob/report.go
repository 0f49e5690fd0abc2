package sweepjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

var errHalted = errors.New("--halt has ended the sweep")

// Report takes the results of a sweep to the user.
type Report struct {
	*sweep.Reporter
	// Folder is where the files of --return go. With "", they are dropped.
	Folder string
	// Tasks counts the results so far, and Failed those of them that have failed.
	Tasks, Failed int
}

// add returns the errors that [taskengine.Spec.Output] wants for a --halt.
func (rep *Report) add(r taskexec.Result) error {
	var out output
	if err := rpc.Unmarshal(r.Output, &out); err != nil { // of a task that was given up, it has only the Task
		return fmt.Errorf("the result of a task is damaged: %w", err)
	}
	t, size := out.Task, r.Attachment.Size
	if rep.Finished().Has(t.Seq) { // an earlier `phx wait` has got this far
		return nil
	}
	if out.StdoutBytes < 0 || out.StderrBytes < 0 || out.StderrBytes > size-out.StdoutBytes {
		return fmt.Errorf("the result of task %d is damaged", t.Seq)
	}
	stdout, stderr := r.Attachment.Section(0, out.StdoutBytes), r.Attachment.Section(out.StdoutBytes, out.StderrBytes)
	if len(r.Crashes) > 0 {
		out.Result = sweep.Result{Exit: sweep.ExitError, Start: time.Now(), Host: r.Crashes[len(r.Crashes)-1]}
		stderr = strings.NewReader(fmt.Sprintf("phx: task %d (%s): %s\n", t.Seq, t.Command, taskengine.WhyGivenUp(r)))
	}
	if offset := out.StdoutBytes + out.StderrBytes; offset < size && rep.Folder != "" {
		if err := rep.writeReturned(t, r.Attachment.Section(offset, size-offset)); err != nil {
			return fmt.Errorf("cannot write the --return of task %d: %w", t.Seq, err)
		}
	}
	if rep.Tasks++; r.Failed {
		rep.Failed++
	}
	switch action, err := rep.Report(t, out.Result, stdout, stderr); {
	case err != nil || action == sweep.Continue:
		return err
	case action == sweep.StartNoMore:
		return taskengine.ErrStartNoMore
	}
	return errHalted
}

func (rep *Report) writeReturned(t sweep.Task, packed io.Reader) error {
	var names []string
	for _, f := range t.Return {
		names = append(names, filepath.ToSlash(f.Path))
	}
	if len(names) == 0 {
		return errors.New("it has sent files that nobody asked for")
	}
	_, err := archive.Unpack(packed, rep.Folder, names...)
	return err
}

// Replay reports the results that a detached sweep has left in a folder.
func (rep *Report) Replay(ctx context.Context, dir string) error {
	err := eachResult(dir, func(r taskexec.Result) error {
		if err := rep.add(r); !errors.Is(err, taskengine.ErrStartNoMore) {
			return cmp.Or(err, ctx.Err())
		}
		return ctx.Err()
	})
	if errors.Is(err, errHalted) {
		return nil
	}
	return err
}

// eachResult visits the results of the journal in a folder.
func eachResult(dir string, visit func(taskexec.Result) error) error {
	journal, err := checkpoint.OpenJournal(dir, true, nil)
	if err != nil {
		return err
	}
	defer journal.Close(false) // it was only read
	return taskengine.ReadResults(journal, func(r taskexec.Result) error {
		defer r.Attachment.Close()
		return visit(r)
	})
}
