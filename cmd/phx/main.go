// Phx runs parallel programs on machines that come and go. Run `phx help` for its verbs.
//
// This package has only flags and printing. Each verb has a file of its name, and the
// run_*.go files have the kinds of job that `phx run` takes.
//
// A new verb gets a file too, with a method that returns its command and a [result]
// type for what it prints, and is listed in [cli.rootCommand]. To ask a member without
// joining, it uses [cli.ask], as cancel.go does. To act on hosts, it uses [cli.asGuest],
// as cp.go does. What it does to the cluster belongs in a package under internal/.
//
// The other files are shared: cluster.go finds the cluster that the flags name, node.go
// has the flags of a node and runs one, flags.go has the types of flags, usage.go and
// complete.go help with the command line, signals.go handles Ctrl-C, and console.go,
// progress.go, rate.go and result.go print. brake.go is built only for the tests in e2e.
package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/apps/qsort"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/host/sweepjob"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// apps are those that every node of the command works on.
var apps = []cell.App{lu.App, qsort.App, heat.App}

// cli is what all verbs share: where they write, and the flags that they all take.
type cli struct {
	stdout  io.Writer // results
	console *console  // progress, logs and errors
	args    []string  // the whole command line

	// begun is set once the command line has been accepted, and a verb runs.
	begun    bool
	detached detachedRun

	seeds     []string
	dht       []string
	cluster   string
	tokenFile string
	json      bool
	logLevel  logLevel
}

func main() {
	child.RestoreName()
	knownDir = bootstrap.KnownDir()
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line, and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &cli{args: args, stdout: stdout, console: newConsole(stderr)}
	root := c.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	c.checkUsage(root)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[quietError](err); ok {
		return int(code)
	}
	if _, usage := errors.AsType[usageError](err); c.begun && !usage {
		c.console.printf("phx: %v", err)
		return exitCode(err)
	}
	if cmd.Name() == "help" {
		cmd = root
	}
	c.console.printf("phx: %s (see `%s --help`)", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
	if cmd.Name() == sweepjob.App { // where 2 means that two tasks have failed
		return sweep.ExitError
	}
	return exitUsage
}

func exitCode(err error) int {
	if _, usage := errors.AsType[usageError](err); usage {
		return exitUsage
	} else if relayed, ok := errors.AsType[relayedError](err); ok {
		return relayed.code
	}
	return exitFailure
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "phx",
		Short: "Run parallel programs on machines that come and go",
		Example: `  phx run lu --n 4096                   solve a linear system on this machine
  phx start                             found a cluster
  phx join --seed host:7470             lend this machine to it
  phx run lu --n 20000 --seed host:7470 solve on the cluster`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringSliceVar(&c.seeds, "seed", nil, "`host:port` of any member; repeat it or use commas (default $"+seedEnv+")")
	flags.StringSliceVar(&c.dht, "dht", nil, "`host:port` of a rendezvous, in place of --seed; repeat it or use commas")
	flags.StringVar(&c.cluster, "cluster", "", "the `name` of the cluster to find through --dht")
	flags.StringVar(&c.tokenFile, "token-file", "", "read the cluster's token from this `file`, in place of $PHX_TOKEN")
	flags.BoolVar(&c.json, "json", false, "print results as one JSON object a line")
	c.logLevel = logLevel(slog.LevelWarn)
	flags.Var(&c.logLevel, "log-level", "debug, info, warn or error")
	group := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range verbs {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Jobs:", c.runCommand(), c.mapCommand(), c.newCommand(), c.jobsCommand(), c.waitCommand(), c.logsCommand(),
		c.pauseCommand(), c.resumeCommand(), c.cancelCommand(), c.demoCommand())
	group("Clusters:", c.startCommand(), c.joinCommand(), c.launchCommand(), c.leaveCommand(), c.stopCommand(),
		c.execCommand(), c.cpCommand(), c.tokenCommand(), c.rendezvousCommand())
	group("Looking inside:", c.statusCommand(), c.eventsCommand(), c.uiCommand(), c.whyCommand(),
		c.routesCommand(), c.pingCommand(), c.doctorCommand(), c.benchCommand())
	root.AddCommand(c.versionCommand())
	root.Version = thisVersion().Version
	root.Flags().Bool("version", false, "print this phx's version") // cobra's own would take -v
	c.addCompletions(root)
	refuseRepeats(root)
	return root
}

// usageError is a mistake in the command line that a verb has found.
type usageError struct{ error }

// asUsage returns nil for nil.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// relayedError is the failure of another process, whose exit code a verb passes on.
type relayedError struct {
	error
	code int
}

func (e relayedError) Unwrap() error { return e.error }

// quietError is an exit code that a verb passes on, with no message of its own.
type quietError int

func (e quietError) Error() string { return child.Exit{Code: int(e)}.String() }

// runFunc is the RunE of a command.
type runFunc = func(*cobra.Command, []string) error

func (c *cli) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c.console, &slog.HandlerOptions{Level: slog.Level(c.logLevel)}))
}

// stoppableVerb is for a verb that ends in its own way when it is told to stop.
func stoppableVerb(body func(stop *stopper, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		stop, release := stopOnSignals(cmd.Context())
		defer release()
		return body(stop, args)
	}
}
