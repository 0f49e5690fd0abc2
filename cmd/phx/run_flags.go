package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/vnode/cell"
)

// defaultDriverWait covers a reboot of a router, or a laptop's way to another room.
const defaultDriverWait = 10 * time.Minute

// runFlags are the flags that the jobs of all apps take.
type runFlags struct {
	app    string // the name of the app or the program
	node   nodeFlags
	job    cell.Options
	local  int
	ui     string // the dashboard's address, if there is to be one
	detach bool
	// private keeps others out of a cluster that the job founds. isProgram is set for a shipped program.
	private, isProgram bool
	on                 string // the member on whose disk a detached job's paths are
	// hostsFolder is set if the CheckpointDir is one that the host of a detached job has made.
	// With noUsersFolder, it does not stand for one of the user's.
	hostsFolder, noUsersFolder bool
}

// registerCommon adds the flags that `phx map` has too.
func (f *runFlags) registerCommon(flags *pflag.FlagSet) {
	f.node.register(flags)
	flags.Lookup("listen").Usage = "`host:port` for TCP and UDP (default: loopback, or with a seed every interface)"
	flags.Var(count(&f.local), "local", "start N worker processes that share this machine's CPUs and memory")
	flags.Var(count(&f.job.MinNodes), "min-nodes", "wait for N nodes with workers before starting")
	flags.Var(labels(&f.job.Where), "where", "use only the nodes that have this label; repeat it or use commas")
	flags.BoolVar(&f.detach, "detach", false, "leave the job and its inputs to the cluster, print the job's ID and exit")
	flags.VarPF(httpAddr(&f.ui, defaultUIAddr), "ui", "", "serve a live dashboard while the job runs, on loopback unless given an address").NoOptDefVal = defaultUIAddr
	f.node.DriverWait = defaultDriverWait
	flags.Var(wait(&f.node.DriverWait), "driver-wait", "how long the workers keep the job while this process is stopped or cut off")
	flags.IntVar(&f.job.Priority, "priority", 0, "a job of higher priority gets the cores first; `N` may be negative")
}

// shownFolder returns the checkpoint folder, if it is one for the user to know of.
func (f *runFlags) shownFolder() string {
	if f.hostsFolder {
		return ""
	}
	return f.job.CheckpointDir
}

// check comes before a job's own check of its arguments, which would blame the address of --ui.
func (f *runFlags) check(cmd *cobra.Command, args []string) error {
	if f.job.Resume && f.job.CheckpointDir == "" {
		return errors.New("--resume needs the --checkpoint-dir that the job was started with")
	}
	if f.detach && f.ui != "" {
		return errors.New("--ui does not go with --detach: watch a detached job with `phx ui`")
	}
	if f.detach && cmd.Flags().Changed("driver-wait") {
		return errors.New("--driver-wait does not go with --detach: a detached job does not depend on this process")
	}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args = args[:dash]
	}
	for _, arg := range args {
		if f.ui != "" && isHostPort(arg) {
			return fmt.Errorf("the address of --ui follows an equals sign: --ui=%s", arg)
		}
	}
	return nil
}
