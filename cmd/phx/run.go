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

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode/cell"
)

var errInterrupted = errors.New("interrupted: the job was ended on every node")

// runFlags are the flags that the jobs of all apps take.
type runFlags struct {
	node      nodeFlags
	local     count
	minNodes  count
	where     labels
	noBalance bool
	detach    detachFlags
	ui        uiFlag

	checkpointEvery interval
	checkpointDir   string
	resume          bool
}

func (f *runFlags) check() error {
	if f.resume && f.checkpointDir == "" {
		return errors.New("--resume needs the --checkpoint-dir that the job was started with")
	}
	return nil
}

// explain gives the outcome of a job that was cut short, and the way to go on.
func (f *runFlags) explain(err error, interrupted bool) error {
	switch {
	case err == nil:
		return nil
	case interrupted:
		err = errInterrupted
	case !errors.Is(err, cell.ErrCanceled) && !errors.Is(err, cell.ErrNodeLost) && !errors.Is(err, cell.ErrMemory):
		return err // it would only fail again
	}
	if f.checkpointDir != "" && parentconn.Unfinished(f.checkpointDir) {
		return fmt.Errorf("%w; its checkpoints stay in %s: run the same command with --resume to go on", err, f.checkpointDir)
	}
	return err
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
this process: run the same command with --resume, on any number of nodes.`,
		Example: "  phx run lu --n 4096\n  phx run ./myapp --seed host:7470 -- -n 1000000",
	}
	cmd.RunE = verb(func(ctx context.Context, args []string) error {
		if err := cmp.Or(checkProgram(cmd, args), f.check()); err != nil {
			return usageError{err}
		}
		return c.runProgram(ctx, f, args[0], args[1:])
	})
	// Otherwise a misspelt app would be answered by blaming the flags that follow it.
	cmd.SetFlagErrorFunc(func(failed *cobra.Command, err error) error {
		args := failed.Flags().Args()
		if _, unknown := errors.AsType[*pflag.NotExistError](err); !unknown || failed != cmd || len(args) == 0 {
			return explainFlag(failed, err)
		}
		return cmp.Or(checkProgram(cmd, args), fmt.Errorf("%w: the program's own flags go after --", err))
	})
	flags := cmd.PersistentFlags()
	f.node.register(flags)
	flags.Lookup("listen").Usage = "`host:port` for TCP and UDP (default: loopback, or with a seed every interface)"
	flags.Var(&f.local, "local", "start N worker processes that share this machine's CPUs and memory")
	flags.Var(&f.minNodes, "min-nodes", "wait for N nodes with workers before starting")
	flags.Var(&f.where, "where", "use only the nodes that have this label; repeat it or use commas")
	f.detach.register(flags)
	flags.BoolVar(&f.noBalance, "no-balance", false, "give no work to nodes that join during the job")
	flags.Var(&f.checkpointEvery, "checkpoint-every", "the time between checkpoints, or never (default: so that they cost under 5% of the run)")
	flags.StringVar(&f.checkpointDir, "checkpoint-dir", "", "keep checkpoints in this `folder` too, for --resume")
	flags.BoolVar(&f.resume, "resume", false, "go on from the newest checkpoint in --checkpoint-dir")
	cmd.AddCommand(c.luCommand(f), c.qsortCommand(f), c.heatCommand(f))
	f.ui.register(cmd)
	c.detachable(cmd, f)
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

// jobFunc runs one app's job.
type jobFunc func(ctx context.Context, cluster cell.Cluster, opts cell.Options) error

// drive runs an app's job, with the progress display.
func (c *cli) drive(stop *stopper, f *runFlags, job jobFunc) error {
	return c.withDriver(stop, f, nil, func(d driverNode) error {
		view := newProgressView(c.console, f.checkpointDir)
		defer view.close()
		return job(stop.gently, d.Node, cell.Options{
			MinNodes: max(f.minNodes.n, d.localWorkers), Where: f.where, NoBalance: f.noBalance, OnProgress: view.onProgress,
			CheckpointEvery: time.Duration(f.checkpointEvery), CheckpointDir: f.checkpointDir, Resume: f.resume,
		})
	})
}

// driverNode is the node of `phx run`.
type driverNode struct {
	*node.Node
	// works is set if there is neither a cluster nor --local to do the work.
	works        bool
	localWorkers int
}

// withDriver runs a job from a node of its own, beside its local workers. The job
// of a program attaches services to that node, which then has no workers itself.
func (c *cli) withDriver(stop *stopper, f *runFlags, attach func(*node.Node), job func(driverNode) error) (err error) {
	begun := false
	defer func() {
		if interrupted := stop.gently.Err() != nil; begun {
			err = f.explain(err, interrupted)
		} else if interrupted {
			err = errors.New("interrupted before the job began")
		}
	}()
	go tendHeap(stop.now)
	a, err := c.clusterForRun()
	if err != nil {
		return err
	}
	page, err := c.openUI(f.ui)
	if err != nil {
		return err
	}
	defer page.close(nil)
	founding := a.founds()
	own := f.node
	if founding {
		own.listen = cmp.Or(own.listen, "127.0.0.1:0")
	}
	if !founding && f.local.n == 0 && own.workers.n > 0 {
		c.console.printf("--workers has no effect: with a seed this process only drives; --local adds workers")
	}
	works := founding && f.local.n == 0
	if !works || attach != nil {
		own.workers = count{0, true}
	}
	n, err := c.startNode(stop.gently, own, a, discovery.Guest, attach)
	if err != nil {
		return err
	}
	defer func() {
		// The job has its outcome by now, and a poor exit does not change it.
		if leaveErr := leaveCluster(stop, n); leaveErr != nil && err == nil {
			c.console.printf("phx: %v", leaveErr)
		}
	}()
	if founding && a.token.Source != "" { // one that is stored nowhere lets nobody in
		c.console.printf("add workers with: %s", a.membershipOf(n).Join)
	}

	workers, err := c.startLocalWorkers(stop, f, n, own.listen, a.token)
	if err != nil {
		return err
	}
	defer workers.dismiss(stop)

	if f.checkpointDir != "" && time.Duration(f.checkpointEvery) == cell.Never {
		c.console.printf("with --checkpoint-every never, %s gets a checkpoint only if the job parks", f.checkpointDir)
	}
	page.serve(n)
	begun = true
	err = job(driverNode{n, works, int(workers.present.Load())})
	page.close(err) // before the workers go, so that they stay in its last picture
	return err
}

func (c *cli) clusterForRun() (access, error) {
	if len(c.seedList()) > 0 || c.byName() {
		return c.existingCluster()
	}
	t, err := token.FindOrCreate(c.tokenFile)
	if errors.Is(err, token.ErrNotStored) {
		// A read-only home is no reason to refuse a job that needs nobody else.
		c.console.printf("nobody else can join this job: %v", err)
		return access{token: token.Token{Secret: token.New()}}, nil
	}
	return access{token: t}, err
}
