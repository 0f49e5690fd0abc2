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
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/program"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
)

type detachFlags struct {
	given bool
	on    string
}

func (f *detachFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.given, "detach", false, "have the member of --on drive the job, print the job's ID and exit")
	flags.StringVar(&f.on, "on", "", "the `name` or ID of the member that drives a detached job; paths are on its disk")
}

func (f *detachFlags) check(cmd *cobra.Command) error {
	value := func(flag string) string {
		if f := cmd.Flags().Lookup(flag); f != nil {
			return f.Value.String()
		}
		return ""
	}
	switch in := value("in"); {
	case !f.given:
		return errors.New("--on goes with --detach; to choose the nodes that work on a job, use --where")
	case f.on == "":
		return errors.New("--detach needs --on NAME, the member that is to drive the job")
	case in == "-" || in == "/dev/stdin":
		return errors.New("a detached job has no standard input: give --in a file on its member")
	case in != "" && (qsortFlags{out: value("out")}).toStdout():
		return errors.New("only the end of a detached job's output is kept: give --out a file on its member")
	}
	return nil
}

// detachable gives run, and each of its apps, the meaning of --detach. The same
// command line is run twice: by the user, and then by the member.
func (c *cli) detachable(run *cobra.Command, f *runFlags) {
	for _, cmd := range append(run.Commands(), run) {
		attached := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			setup, err := detached.TakeSetup()
			switch {
			case err != nil:
				return failureError{err}
			case setup != nil:
				c.follow(setup, f)
				return c.detached.conclude(setup, attached(cmd, args))
			case !f.detach.given && !cmd.Flags().Changed("on"), cmd == run && checkProgram(cmd, args) != nil:
				return attached(cmd, args)
			}
			return verb(func(ctx context.Context, args []string) error {
				if err := f.detach.check(cmd); err != nil {
					return usageError{err}
				}
				if cmd == run {
					return c.detach(ctx, f, program.Name(args[0]), args[0])
				}
				return c.detach(ctx, f, cmd.Name(), "")
			})(cmd, args)
		}
	}
}

type detachResult struct {
	Job string `json:"job"`
	On  string `json:"on"`
}

func (r detachResult) text() string { return r.Job + "\n" }

// detach is the user's side. path is that of a program, or "" for an app of phx's own.
func (c *cli) detach(ctx context.Context, f *runFlags, app, path string) error {
	return c.visit(ctx, func(g guest) error {
		members, err := g.roll()
		if err != nil {
			return err
		}
		chosen, err := (&choice{on: []string{f.detach.on}}).hosts(members)
		if err != nil {
			return err
		}
		driver, spec := chosen[0], detached.Spec{Job: engine.NewJobID(app), Args: c.args}
		if path != "" {
			members = slices.DeleteFunc(members, func(m discovery.Member) bool {
				return m.ID != driver.ID && (m.Role != discovery.Host || !m.Matches(f.where))
			})
			binaries, cleanup, err := c.buildProgram(g.stop.gently, path, members)
			if err != nil {
				return err
			}
			defer cleanup()
			for _, binary := range binaries {
				blob, release, err := g.spreader.Offer(binary)
				if err != nil {
					return err
				}
				defer release()
				spec.Builds = append(spec.Builds, blob)
			}
		}

		failed, err := detached.Start(g.stop.gently, g.Net().RPC(), driver.ID, spec)
		switch {
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("interrupted: job %s is ended too, unless `phx status` lists it", spec.Job)
		case err != nil:
			return fmt.Errorf("on %s: %w", driver.Name, err)
		case failed != nil:
			return c.tellOfFalseStart(*failed)
		}
		c.console.printf("%s drives the job; `phx wait %s` prints its result", driver.Name, spec.Job)
		return c.print(detachResult{spec.Job, driver.Name})
	})
}

// tellOfFalseStart shows what a job that never began has printed, and returns its error.
func (c *cli) tellOfFalseStart(r detached.Record) error {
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
	job     string // "" in any other process
	builds  []string
	outcome detached.Outcome
}

// follow replaces the flags that were meant for the user's machine.
func (c *cli) follow(b *detached.Setup, f *runFlags) {
	c.detached = detachedRun{job: b.Job, builds: b.Builds}
	c.seeds, c.dht, c.cluster, c.tokenFile, c.json = []string{b.Seed}, nil, "", "", false
	f.node.name, f.node.listen = cmp.Or(f.node.name, b.Name), cmp.Or(f.node.listen, b.Listen)
	if len(f.node.links) == 0 {
		f.node.links = b.Links
	}
}

// keep holds a result in both forms, as it is not known yet which `phx wait` wants.
func (d *detachedRun) keep(r result) (err error) {
	d.outcome.Text = r.text()
	d.outcome.JSON, err = json.Marshal(r)
	return err
}

func (d *detachedRun) conclude(b *detached.Setup, err error) error {
	if err != nil {
		d.outcome.Error = err.Error()
	}
	if unwritten := b.WriteOutcome(d.outcome); unwritten != nil {
		// The log is then the only place for the result.
		return failureError{errors.Join(err, fmt.Errorf("keep the result: %w\n%s", unwritten, d.outcome.Text))}
	}
	return err
}

func (c *cli) serveDetached(h *host) node.Service {
	return detached.Serve(h.Node, detached.Config{Files: h.spreader, Scratch: h.flags.scratch, NoExec: h.flags.noExec})
}
