package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/ui"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/guest"
	"github.com/phx-grid/phx/internal/node/local"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	errInterrupted = errors.New("interrupted: the job was ended on every node")
	errNeverBegan  = errors.New("interrupted before the job began")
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

// explain gives the outcome of a job that was cut short, and the way to go on.
func (f *runFlags) explain(err error, interrupted bool) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(engine.SavedError)):
		return err
	case interrupted && (f.job.CheckpointDir != "" || errors.Is(err, context.Canceled)): // a parked job may outlast the signal
		err = errInterrupted
	case !errors.Is(err, cell.ErrCanceled) && !errors.Is(err, cell.ErrNodeLost) && !errors.Is(err, cell.ErrMemory):
		return err // it would only fail again
	}
	switch dir := f.job.CheckpointDir; {
	case dir == "" || f.noUsersFolder:
		return err
	case parentconn.Unfinished(dir):
		return fmt.Errorf("%w; its checkpoints stay in %s: run the same command with --resume to go on", err, dir)
	default:
		return fmt.Errorf("%w; no checkpoint has reached %s, so it would start from its beginning", err, dir)
	}
}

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

// drive runs an app's job, with the progress display.
func drive[R any](ctx context.Context, c *cli, f *runFlags, job func(context.Context, *node.Node, cell.Options) (R, error)) (r R, err error) {
	err = c.withDriver(ctx, f, func(stop *stopper, n *node.Node, localWorkers int) (err error) {
		view, opts := newProgressView(c.console, f.shownFolder()), f.job
		defer view.close()
		opts.MinNodes, opts.OnProgress = max(opts.MinNodes, localWorkers), c.detached.reporting(view.onProgress)
		ctx, interrupt := context.WithCancelCause(stop.now)
		defer interrupt(nil)
		defer context.AfterFunc(stop.gently, func() { c.stopJob(ctx, n, interrupt) })()
		r, err = job(ctx, n, opts)
		return err
	})
	return r, err
}

// worksHere reports whether there is neither a cluster nor --local to do the work.
func (c *cli) worksHere(f *runFlags) bool { return !c.clusterGiven() && f.local == 0 }

// withDriver runs a job from a node of its own, beside its local workers.
func (c *cli) withDriver(ctx context.Context, f *runFlags, job func(stop *stopper, n *node.Node, localWorkers int) error) (err error) {
	stop, release := stopOnSignals(ctx)
	defer release()
	begun := false
	defer func() {
		if interrupted := stop.gently.Err() != nil; begun {
			err = f.explain(err, interrupted)
		} else if interrupted {
			err = errNeverBegan
		}
	}()
	go machine.TuneHeap(stop.now)
	cluster, err := c.clusterForRun(stop.gently, f.private)
	if err != nil {
		return err
	}
	var page *ui.Listener
	if f.ui != "" { // a port that is taken fails the verb before it has begun anything
		if page, err = c.listenForUI(f.ui); err != nil {
			return err
		}
		defer page.Close()
	}
	own := f.node
	own.JobID = cmp.Or(own.JobID, engine.NewJobID(f.app))
	if cluster.IsNew() {
		own.Listen = cmp.Or(own.Listen, bootstrap.Loopback)
	} else if f.local == 0 && own.Workers > 0 {
		c.console.printf("--workers has no effect: with a seed this process only drives; --local adds workers")
	}
	if f.isProgram || !c.worksHere(f) { // a program works in a process of its own
		own.Workers = node.NoWorkers
	}
	n, err := c.startNode(stop.gently, cluster, own)
	if err != nil {
		return err
	}
	defer func() {
		cluster.Remember(n.Members()) // a long job may have outlived the hosts that it began with
		// The job has its outcome by now, and a poor exit does not change it.
		if leaveErr := leaveCluster(context.Background(), stop, n); leaveErr != nil && err == nil {
			c.console.printf("phx: %v", leaveErr)
		}
	}()
	if c.detached.Job != "" {
		c.detached.onProgress = c.detached.Follow(n)
	}
	if cluster.IsNew() && cluster.Token.Source != "" { // one that is stored nowhere lets nobody in
		c.console.printf("add workers with: %s", membershipOf(n, cluster).Join)
	}
	// The dashboard closes before the workers go, so that they stay in its last picture.
	return c.withLocalWorkers(stop, n, f.node, f.local, func(present int) error {
		if f.shownFolder() != "" && f.job.CheckpointEvery == cell.Never {
			c.console.printf("with --checkpoint-every never, %s gets a checkpoint only if the job parks or is interrupted", f.job.CheckpointDir)
		}
		if begun = true; f.job.CheckpointDir != "" {
			defer context.AfterFunc(stop.gently, func() {
				if c.detached.Job == "" {
					c.console.printf("taking a last checkpoint; signal again to stop at once")
				}
			})()
		}
		return c.withDashboard(page, n, func() error {
			record := history.Job{ID: own.JobID, App: f.app, Priority: f.job.Priority}
			return c.recorded(stop.gently, n, record, func() error { return job(stop, n, present) })
		})
	})
}

func (c *cli) clusterForRun(ctx context.Context, private bool) (bootstrap.Cluster, error) {
	if c.clusterGiven() {
		return c.clusterToUse(ctx)
	} else if private {
		return bootstrap.Private(), nil
	}
	t, err := token.FindOrCreate(c.tokenFile)
	if errors.Is(err, token.ErrNotStored) {
		// A read-only home is no reason to refuse a job that needs nobody else.
		c.console.printf("nobody else can join this job: %v", err)
		return bootstrap.Private(), nil
	}
	return bootstrap.Cluster{Token: t}, err
}

// exitGrace is what a local worker gets to exit in, beyond the time for its leave.
const exitGrace = 2 * time.Second

// withLocalWorkers keeps count workers in n's cluster while job runs. job is told how
// many have not been killed on their way in.
func (c *cli) withLocalWorkers(stop *stopper, n *node.Node, f nodeFlags, count int, job func(present int) error) error {
	seed, listen := host.ChildAddrs(n.Net().Bound())
	args := map[string][]string{}
	for i := range count {
		args[localName(n, i)] = append(workerArgs(f, i, count, machine.CPUs(), machine.Memory()),
			"--seed", seed, "--listen", listen, "--log-level", c.logLevel.String())
	}
	workers := &local.Workers{Token: n.Config().Token, Log: c.console}
	defer workers.Close(stop.now, f.LeaveTimeout+exitGrace)
	if err := workers.Start(stop.gently, args); err != nil {
		return fmt.Errorf("start a local worker: %w", err)
	}
	return job(workers.Present())
}

func localName(driver *node.Node, i int) string { return fmt.Sprintf("%.58s.%d", driver.Name(), i+1) }

// workerArgs gives worker i of n its share of the machine, unless the user has said
// what each is to have.
func workerArgs(f nodeFlags, i, n, cpus int, memory int64) []string {
	workers := cmp.Or(max(0, f.Workers), max(1, (cpus+n-1-i)/n))
	args := []string{
		"join", "--" + localFlag, "--json", "--leave-timeout", f.LeaveTimeout.String(),
		"--workers", fmt.Sprint(workers), "--memory", fmt.Sprint(cmp.Or(f.Memory, memory/int64(n))),
	}
	// Without --zone, they arrive at the driver's default.
	for _, flag := range [][]string{{"--zone", f.Zone}, {"--label", guest.Labels(f.Labels).String()}, {"--links", strings.Join(f.Links, ",")}} {
		if flag[1] != "" {
			args = append(args, flag...)
		}
	}
	if f.NoExec {
		args = append(args, "--no-exec")
	}
	return args
}
