package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/host/sweepjob"
)

// A detached sweep goes into the cluster as a bundle of its tasks. Its drivers save the results
// in a journal and print none of them, and `phx wait` reports them as `phx map` would have.

// detachSweep is the user's side. flags is the command line up to the command.
func (c *cli) detachSweep(stop *stopper, f *mapFlags, o sweep.Options, source *sweepjob.Source, finished int, flags []string) error {
	return withTempDir(func(dir string) error {
		folder, err := os.Getwd()
		if err != nil {
			return err
		}
		paths, err := source.Bundle(dir, finished)
		if err != nil {
			return err
		}
		return c.detach(stop, &f.runFlags, detached.Job{
			App: sweepjob.App, Priority: f.job.Priority, Args: flags, Paths: detached.Paths{Inputs: paths},
			Sweep: sweepjob.Kept{Options: o, Total: source.Total, Folder: folder}.Encode(),
		}, "")
	})
}

// driveDetachedSweep is the side of the process that a host has started.
func (c *cli) driveDetachedSweep(ctx context.Context, f *mapFlags) error {
	source, err := sweepjob.OpenBundle(c.detached.Inputs)
	if err != nil {
		return err
	}
	reporter, err := sweep.NewReporter(sweep.Options{Halt: f.sweep.Halt}, source.Total, io.Discard, io.Discard)
	if err != nil {
		return err
	}
	return sweepError(c.driveSweep(ctx, f, sweepjob.Job{Source: source, Report: &sweepjob.Report{Reporter: reporter}}))
}

// collectSweep is `phx wait` for a sweep that has ended. folder, if set, takes the place of the one that it was started in.
func (c *cli) collectSweep(ctx context.Context, client *detached.Client, r record.Record, folder string) error {
	kept, err := sweepjob.DecodeKept(r.Spec.Sweep)
	if err != nil {
		return fmt.Errorf("cannot read the record of job %s: %w", r.Job, err)
	}
	rep := &sweepjob.Report{Folder: "."}
	if o := &kept.Options; r.Delivery == record.Fetched && folder == "" { // what is there now may be the user's newer work
		if o.Joblog+o.Results != "" || len(o.ReturnFiles) > 0 {
			c.console.printf("the results have been fetched before, so no file is written; `phx wait --out FOLDER` writes them there")
		}
		rep.Folder, o.Joblog, o.Results, o.Resume, o.ResumeFailed = "", "", "", false, false
	}
	return withTempDir(func(dir string) (err error) {
		if err := client.Download(ctx, r, dir); err != nil {
			return err
		}
		if o := kept.Options; rep.Folder != "" && (o.Joblog+o.Results != "" || len(o.ReturnFiles) > 0) {
			if err := os.Chdir(cmp.Or(folder, kept.Folder)); err != nil {
				return fmt.Errorf("%w; `phx wait --out FOLDER` writes the sweep's files into a folder that exists", err)
			}
			if folder != "" {
				kept.Options.Confine()
			} else if err := sweepjob.CheckInputs(kept, dir); err != nil {
				return fmt.Errorf("%w; `phx wait --out FOLDER` writes the sweep's files elsewhere", err)
			}
		}
		if rep.Reporter, err = sweep.NewReporter(kept.Options, kept.Total, c.programStdout(), besideConsole{c.console, c.console.w}); err != nil {
			return err
		}
		err = rep.Replay(ctx, dir)
		status, closeErr := rep.Close()
		if err = cmp.Or(err, closeErr); err != nil {
			return err
		}
		if client.MarkFetched(ctx, r); r.Outcome.JSON == nil {
			return fmt.Errorf("%w, after %d tasks", errors.New(r.Outcome.Error), rep.Tasks)
		}
		return cmp.Or(c.print(keptResult{r.Outcome}), failedTasks(rep, status))
	})
}

func withTempDir(f func(dir string) error) error {
	parent, err := tempfile.Dir()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "phx-sweep-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is among the temporary files
	return f(dir)
}
