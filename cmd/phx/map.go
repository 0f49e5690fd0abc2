package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/host/sweepjob"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/vnode/cell"
)

// mapFlags are the flags of `phx map`.
type mapFlags struct {
	runFlags
	sweep sweep.Options
	// typed is set if the user types the arguments, which a progress bar would overwrite.
	typed bool
}

func (c *cli) mapCommand() *cobra.Command {
	f := &mapFlags{runFlags: runFlags{app: sweepjob.App}}
	cmd := &cobra.Command{
		Use:   "map [flags] COMMAND ::: ARGS",
		Short: "Run a command once for each argument",
		Long: `Run a command once for each argument, as GNU parallel does. The arguments follow :::, or are
the lines of the file after ::::, or of standard input. {} stands for the argument.

Without a cluster, the tasks run on this machine and in this folder. With --seed or --dht, each
runs on some host in a folder of its own, which has the files of --basefile and --transferfile.
A host that is lost costs only the tasks that it was running.

The exit status is the number of failed tasks, up to 101, or 255 for any other error.`,
		Example: `  phx map gzip ::: *.log
  phx map --seed host:7470 --basefile fit.py --transferfile {} --return {.}.out \
    'python3 fit.py {} > {.}.out' ::: data/*.csv`,
		Args: cobra.ArbitraryArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		setup, err := detached.TakeSetup()
		if setup != nil {
			c.applySetup(setup, &f.runFlags, cmd.Flags())
			return c.detached.finish(c.driveDetachedSweep(cmd.Context(), f))
		} else if err == nil {
			err = c.runSweep(cmd, f, words)
		}
		return sweepError(err)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return sweep.ExplainFlag(explainFlag(cmd, err)) })
	f.sweep.Register(cmd.Flags())
	f.registerCommon(cmd.Flags())
	return cmd
}

// sweepError gives an error the exit status that tells it from failed tasks.
func sweepError(err error) error {
	_, hasStatus := errors.AsType[relayedError](err)
	if _, usage := errors.AsType[usageError](err); err == nil || hasStatus || usage {
		return err
	} else if errors.Is(err, syscall.EPIPE) { // its reader has had enough, as head does
		return quietError(sweep.ExitError)
	}
	return relayedError{err, sweep.ExitError}
}

// runSweep is the user's side of `phx map`.
func (c *cli) runSweep(cmd *cobra.Command, f *mapFlags, words []string) error {
	plan, err := sweep.NewPlan(f.sweep, words)
	if err := cmp.Or(err, f.check(cmd, nil)); err != nil {
		return usageError{err}
	}
	readsStdin := slices.ContainsFunc(plan.Sources, func(s sweep.Source) bool { return s.File == sweep.Stdin })
	if f.typed = readsStdin && term.IsTerminal(int(os.Stdin.Fd())); f.typed {
		c.console.printf("reading the arguments from the terminal, one a line, until Ctrl-D (see `phx map --help`)")
	}
	stop, release := stopOnSignals(cmd.Context())
	defer release()
	tasks, err := sweep.Open(stop.gently, plan, os.Stdin)
	if err != nil {
		return err
	}
	defer tasks.Close()
	stdout, stderr := io.Writer(c.programStdout()), io.Writer(besideConsole{c.console, c.console.w})
	if f.sweep.DryRun {
		return tasks.DryRun(stdout)
	} else if f.detach {
		stdout = io.Discard
	}
	total, _ := tasks.Total()
	reporter, err := sweep.NewReporter(plan.Options, total, stdout, stderr)
	if err != nil {
		return err
	}
	defer reporter.Close() // that is only for a sweep which never began
	source, err := sweepjob.NewSource(plan, tasks, reporter.Finished())
	if err != nil {
		return err
	}
	defer source.Close()
	if f.detach {
		return c.detachSweep(stop, f, plan.Options, source, reporter.Finished().Len(), c.args[:len(c.args)-len(words)])
	}
	// Nobody is to join a sweep on this machine, unless the flags show that the user expects it.
	o := plan.Options
	f.private = !c.clusterGiven() && f.node.Listen == "" && f.job.MinNodes <= max(f.local, 1)
	inPlace := f.private && len(o.BaseFiles)+len(o.TransferFiles)+len(o.ReturnFiles) == 0
	return c.driveSweep(cmd.Context(), f, sweepjob.Job{Source: source, InPlace: inPlace, Report: &sweepjob.Report{Reporter: reporter, Folder: "."}})
}

// driveSweep runs a sweep from a node of its own, and closes its report.
func (c *cli) driveSweep(ctx context.Context, f *mapFlags, job sweepjob.Job) error {
	if c.worksHere(&f.runFlags) && f.node.Workers == 0 && f.sweep.Jobs != (sweep.Jobs{}) { // -j may exceed the cores
		slots := f.sweep.Jobs.Slots(machine.CPUs())
		f.node.Workers, f.sweep.Jobs = slots*max(f.sweep.CPUs, 1), sweep.Jobs{Count: slots}
	}
	var host sweepjob.Host
	f.node.Attach = func(n *node.Node) {
		host = sweepjob.Host{Node: n, Files: bootstrap.Options{NoExec: true}.AttachFiles(n).Files}
		host.Offer()
	}
	return c.withDriver(ctx, &f.runFlags, func(stop *stopper, n *node.Node, localWorkers int) error {
		view := newProgressView(c.console, "")
		defer view.close()
		job.ID, job.Sweep, job.Options = n.Config().JobID, f.sweep, f.job
		job.MinNodes, job.Detached = max(job.MinNodes, localWorkers), c.detached.forTasks(n)
		// A log gets no progress of a sweep on this machine, as it would mix with what the tasks print.
		if view.introduced = f.private; !f.typed && (!f.private || c.console.width != nil) {
			job.OnProgress = c.detached.reporting(view.onProgress)
		}
		ctx, interrupt := context.WithCancelCause(stop.now)
		defer interrupt(nil)
		defer context.AfterFunc(stop.gently, func() { interrupt(errInterrupted) })()
		report, err := host.Run(ctx, job)
		if view.close(); errors.Is(err, errInterrupted) && f.sweep.Joblog != "" && c.detached.Job == "" {
			err = fmt.Errorf("%w; run the same command with --resume to go on", err)
		}
		return c.endSweep(job.Report, report, err)
	})
}

// sweepResult is what --json prints at the end of a sweep.
type sweepResult struct {
	Tasks  int `json:"tasks"`
	Failed int `json:"failed"`
	jobResult
}

// text is empty, since the tasks' outputs are the result.
func (sweepResult) text() string { return "" }

// endSweep returns the error of a sweep, or else of its failed tasks.
func (c *cli) endSweep(rep *sweepjob.Report, job cell.Report, err error) error {
	status, closeErr := rep.Close()
	if err = cmp.Or(err, closeErr); err != nil {
		return err
	}
	if err := c.print(sweepResult{rep.Tasks, rep.Failed, newJobResult(job, job.Elapsed.Seconds(), status == 0, "")}); err != nil {
		return err
	}
	return failedTasks(rep, status)
}

func failedTasks(rep *sweepjob.Report, status int) error {
	if status == 0 {
		return nil
	}
	return relayedError{fmt.Errorf("%d of %d tasks failed", rep.Failed, rep.Tasks), status}
}
