package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/files/datafile"
)

func (c *cli) runCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run (APP | PROGRAM [-- ARGS])",
		Short: "Run a job",
		Long: `Run a job, and print its result. It is one of the apps below, or a program of your
own: the path of a binary that calls phoenix.Main, or of its package's folder.
Each member fetches the program and runs it. phx new writes one to start from.

With --seed or --dht, this process only drives, and the cluster does the work.
Without them it is a cluster of its own, which others can join while it runs.

A job survives the crash of any worker. With --checkpoint-dir it also survives
this process: run the same command with --resume, on any number of nodes.
With --detach the cluster runs it without you, whichever machines come and go.`,
		Example: "  phx run lu --n 4096\n  phx run ./myapp --seed host:7470 -- -n 1000000",
		Args:    cobra.ArbitraryArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkProgram(cmd, args); err != nil {
			return usageError{err}
		}
		return c.runProgram(cmd.Context(), f, args[0], args[1:])
	}
	// Otherwise a misspelt app would be answered by blaming the flags that follow it.
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		args := failed.Flags().Args()
		if _, unknown := errors.AsType[*pflag.NotExistError](err); !unknown || failed != cmd || len(args) == 0 {
			return explainFlag(failed, err)
		}
		return cmp.Or(checkProgram(cmd, args), fmt.Errorf("%w: the program's own flags go after --", err))
	})
	flags := cmd.PersistentFlags()
	f.registerCommon(flags)
	flags.StringVar(&f.on, "on", "", "the `name` or ID of the member that starts a detached job; paths are on its disk")
	flags.BoolVar(&f.job.NoBalance, "no-balance", false, "give no work to nodes that join during the job")
	flags.BoolVar(&f.job.NoGang, "no-gang", false, "share cores with other jobs without time slices that are common to all nodes")
	flags.Var(interval(&f.job.CheckpointEvery), "checkpoint-every", "the time between checkpoints, or never (default: so that they cost under 5% of the run)")
	flags.StringVar(&f.job.CheckpointDir, "checkpoint-dir", "", "keep checkpoints in this `folder` too, for --resume")
	flags.BoolVar(&f.job.Resume, "resume", false, "go on from the newest checkpoint in --checkpoint-dir")
	cmd.AddCommand(c.luCommand(f), c.qsortCommand(f), c.heatCommand(f))
	for _, job := range append(cmd.Commands(), cmd) {
		job.Args, job.RunE = cobra.MatchAll(f.check, job.Args), c.detachable(f, job.RunE)
	}
	return cmd
}

// checkProgram takes a bare word that names no file for a misspelt app.
func checkProgram(run *cobra.Command, args []string) error {
	var names []string
	for _, app := range run.Commands() {
		names = append(names, app.Name())
	}
	choices := strings.Join(names, ", ") + ", or the path of a program"
	if len(args) == 0 {
		return errors.New("name the app to run: " + choices)
	}
	if _, err := os.Lstat(args[0]); err != nil && !strings.ContainsAny(args[0], `/\`) {
		return fmt.Errorf("there is no app or file %q: give %s", args[0], choices)
	}
	return nil
}

// prepareOutput checks the file of --out. If the data goes to standard output, the report
// goes to standard error.
func (c *cli) prepareOutput(name string) (datafile.Output, error) {
	out, err := datafile.Prepare(name, c.stdout)
	if err != nil || !out.SharesStdout() {
		return out, err
	}
	if c.json {
		return out, usageError{errors.New("--json needs --out FILE: standard output cannot have both the data and the report")}
	}
	c.stdout = c.console
	return out, nil
}
