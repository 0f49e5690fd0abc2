package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node/guest"
)

// checkDetach also runs on the member, where a link may lead to a descriptor, which
// would not be the user's.
func (f *runFlags) checkDetach(flags *pflag.FlagSet) error {
	var in fileNames
	if flag := flags.Lookup("in"); flag != nil {
		in = *flag.Value.(*fileNames)
	}
	out, _ := flags.GetString("out") // a program has no such flag
	switch {
	case !f.detach:
		return errors.New("--on goes with --detach; to choose the nodes that work on a job, use --where")
	case slices.ContainsFunc(in, isDescriptor):
		return errors.New("a detached job has no standard input, nor any other descriptor of yours: give --in a file on its member")
	case isDescriptor(out), len(in) > 0 && out == "":
		return errors.New("only the end of a detached job's output is kept: give --out a file on its member")
	case f.on == "":
		return errors.New("--detach needs --on NAME, the member that is to drive the job")
	}
	return nil
}

// detachable gives the verb of a job the meaning of --detach. The same command line is
// run twice: by the user, and then by the member.
func (c *cli) detachable(f *runFlags, attached runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		isProgram := cmd.HasSubCommands()
		if !f.detach && f.on == "" || isProgram && checkProgram(cmd, args) != nil {
			return attached(cmd, args)
		}
		if err := f.checkDetach(cmd.Flags()); err != nil {
			return usageError{err}
		}
		switch setup, err := detached.TakeSetup(); {
		case err != nil:
			return err
		case setup != nil:
			c.applySetup(setup, f)
			return c.detached.finish(attached(cmd, args))
		}
		return stoppableVerb(func(stop *stopper, args []string) error {
			if isProgram {
				return c.detach(stop, f, program.Name(args[0]), args[0])
			}
			return c.detach(stop, f, cmd.Name(), "")
		})(cmd, args)
	}
}

type detachResult struct {
	Job string `json:"job"`
	On  string `json:"on"`
}

func (r detachResult) text() string { return r.Job + "\n" }

// detach is the user's side. path is that of a program, or "" for an app of phx's own.
func (c *cli) detach(stop *stopper, f *runFlags, app, path string) error {
	return c.asGuest(stop, f.node.Listen, func(g guest.Guest, members []discovery.Member) error {
		chosen, err := guest.Choose(members, []string{f.on}, nil)
		if err != nil {
			return err
		}
		driver, job := chosen[0], engine.NewJobID(app)
		start := func(builds []distribution.Blob) error {
			failed, err := detached.Start(stop.gently, g.Net().RPC(), driver.ID, detached.Spec{Job: job, Args: c.args, Builds: builds})
			switch {
			case errors.Is(err, context.Canceled):
				return fmt.Errorf("interrupted: job %s is ended too, unless `phx status` lists it", job)
			case err != nil:
				return fmt.Errorf("on %s: %w", driver.Name, err)
			case failed != nil:
				return c.showFailedStart(*failed)
			}
			c.console.printf("%s drives the job; `phx wait %s` prints its result", driver.Name, job)
			return c.print(detachResult{job, driver.Name})
		}
		if path == "" {
			return start(nil)
		}
		members = slices.DeleteFunc(members, func(m discovery.Member) bool {
			return m.ID != driver.ID && (m.Role != discovery.Host || !m.Matches(f.job.Where))
		})
		return g.OfferProgram(stop.gently, path, members, func(news string) { c.console.printf("%s", news) }, start)
	})
}

// showFailedStart shows what a job that never began has printed, and returns its error.
func (c *cli) showFailedStart(r detached.Record) error {
	var log []byte
	for _, e := range r.Log {
		log = append(log, e.Text...)
	}
	// The last line is the error again.
	before, _, _ := strings.Cut("\n"+string(log), "\nphx: ")
	if before = strings.TrimSpace(before); before != "" {
		c.console.printf("%s", before)
	}
	err := fmt.Errorf("on %s: %s", r.Member, r.Outcome.Error)
	if r.Outcome.Code == exitUsage {
		return usageError{err}
	}
	return err
}

// detachedRun is the state of a process that a member has started for a job.
type detachedRun struct {
	detached.Setup // zero in any other process
	outcome        detached.Outcome
}

// applySetup replaces the flags that were meant for the user's machine.
func (c *cli) applySetup(setup *detached.Setup, f *runFlags) {
	c.detached = detachedRun{Setup: *setup}
	c.seeds, c.dht, c.cluster, c.tokenFile, c.json = []string{setup.Seed}, nil, "", "", false
	f.node.Name, f.node.Listen = cmp.Or(f.node.Name, setup.Name), cmp.Or(f.node.Listen, setup.Listen)
	if len(f.node.Links) == 0 {
		f.node.Links = setup.Links
	}
}

// keep holds a result in both forms, as it is not known yet which `phx wait` wants.
func (d *detachedRun) keep(r result) (err error) {
	d.outcome.Text = r.text()
	d.outcome.JSON, err = json.Marshal(r)
	return err
}

func (d *detachedRun) finish(err error) error {
	if err != nil {
		d.outcome.Error = err.Error()
	}
	if unwritten := d.WriteOutcome(d.outcome); unwritten != nil {
		// The log is then the only place for the result.
		return errors.Join(err, fmt.Errorf("keep the result: %w\n%s", unwritten, d.outcome.Text))
	}
	return err
}

// isDescriptor reports whether path names an open file of this process, and not one on a disk.
func isDescriptor(path string) bool {
	_, named := files.DescriptorAt(path)
	return named || path == "-"
}
