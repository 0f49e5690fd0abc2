package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

// detachedRun is the state of a `phx run` that a host has started for a detached job.
type detachedRun struct {
	detached.Setup // zero in any other process
	report         detached.Report
	onProgress     func(cell.Progress)
	// typed has pairs of a path on this host, and the name that the user gave for it.
	typed []string
}

// applySetup replaces the flags that were meant for the user's machine, or for the job's first start.
func (c *cli) applySetup(setup *detached.Setup, f *runFlags, flags *pflag.FlagSet) {
	d := &c.detached
	d.Setup = *setup
	c.seeds, c.dht, c.cluster, c.tokenFile, c.json = []string{d.Seed}, nil, "", "", false
	if d.Again { // an address or a port may be the first host's alone
		f.node.Listen, f.node.Advertise, f.node.Metrics, f.node.Profiles = "", nil, "", false
	}
	if f.node.WaitForRoom = d.Again; d.Begun {
		f.job.MinNodes = 0
	}
	f.node.Name, f.node.Listen = cmp.Or(f.node.Name, d.Name), cmp.Or(f.node.Listen, d.Listen)
	f.node.LeaveTimeout = max(f.node.LeaveTimeout, d.LeaveTimeout) // the host ends a last checkpoint that is late
	f.node.Hosted, f.node.CheckpointCopies = true, d.Copies
	f.node.DriverWait = 0 // another host takes the job over
	if len(f.node.Links) == 0 {
		f.node.Links = d.Links
	}

	inputs := d.Inputs
	mapInputs(flags, func(name string) (path string) {
		path, inputs = inputs[0], inputs[1:]
		d.typed = append(d.typed, path, name)
		return path
	})
	if out := flags.Lookup("out"); d.Output != "" {
		d.typed = append(d.typed, d.Output, out.Value.String())
		replaceName(out, d.Output)
	}
	if d.CheckpointDir != "" {
		if f.job.CheckpointDir == "" {
			d.typed = append(d.typed, d.CheckpointDir+string(filepath.Separator), "")
		}
		d.typed = append(d.typed, d.CheckpointDir, cmp.Or(f.job.CheckpointDir, "the host's cache folder"))
		f.hostsFolder, f.noUsersFolder = true, f.job.CheckpointDir == ""
		f.job.CheckpointDir, f.job.Resume = d.CheckpointDir, d.Resume
	}
}

// reporting returns show, which also tells the host of a detached job how far that has come.
func (d *detachedRun) reporting(show func(cell.Progress)) func(cell.Progress) {
	if d.Job == "" {
		return show
	}
	return func(p cell.Progress) {
		d.onProgress(p)
		show(p)
	}
}

// forTasks returns what a job of tasks needs to outlast this process, or nil if it is attached.
func (d *detachedRun) forTasks(n *node.Node) *taskengine.Detached {
	if d.Job == "" {
		return nil
	}
	return &taskengine.Detached{
		Copied:    func(ctx context.Context, name string) error { return d.AwaitCopy(ctx, n, name) },
		HandsOver: isNotTheJobsFault,
	}
}

// isNotTheJobsFault reports whether another driver is to go on after this error.
func isNotTheJobsFault(err error) bool {
	return errors.Is(err, errInterrupted) || errors.Is(err, errNeverBegan) || errors.Is(err, program.ErrKilled) || errors.Is(err, detached.ErrHostLost)
}

// keep holds a result in both forms, as it is not known yet which `phx wait` wants.
func (d *detachedRun) keep(r result) (err error) {
	d.report.Outcome.Text = r.text()
	d.report.Outcome.JSON, err = json.Marshal(r)
	return err
}

// finish tells the host how the process has ended. The host prints the error, if that is the job's end.
func (d *detachedRun) finish(err error) error {
	if r := &d.report; err != nil {
		r.Outcome.Error, r.Outcome.Code = strings.NewReplacer(d.typed...).Replace(err.Error()), exitCode(err)
		_, r.Outcome.FailedCheck = errors.AsType[history.CheckError](err)
		r.Outcome.Canceled, r.OtherInput = errors.Is(err, cell.ErrCanceled), errors.Is(err, cell.ErrResume)
		r.Retry = isNotTheJobsFault(err)
	}
	if unwritten := d.WriteReport(d.report); unwritten != nil {
		// The log is then the only place for the result.
		return errors.Join(err, fmt.Errorf("keep the result: %w\n%s", unwritten, d.report.Outcome.Text))
	}
	return nil
}
