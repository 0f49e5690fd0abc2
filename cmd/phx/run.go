package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/checkpoint"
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

	checkpointEvery interval
	checkpointDir   string
	resume          bool
}

func (f *runFlags) check(dirGiven bool) error {
	switch {
	case dirGiven && (f.checkpointDir == "" || strings.HasPrefix(f.checkpointDir, "--")):
		return fmt.Errorf("--checkpoint-dir needs a folder, and got %q", f.checkpointDir)
	case f.resume && f.checkpointDir == "":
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
	if f.checkpointDir != "" && checkpoint.Exists(f.checkpointDir) {
		return fmt.Errorf("%w; its checkpoints stay in %s: run the same command with --resume to go on", err, f.checkpointDir)
	}
	return err
}

func (c *cli) runCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run APP",
		Short: "Run a job",
		Long: `Run a job, and print its result.

With --seed or --dht, this process only drives, and the cluster does the work.
Without them it is a cluster of its own, which others can join while it runs.

A job survives the crash of any worker. With --checkpoint-dir it also survives
this process: run the same command with --resume, on any number of nodes.`,
		// Without these two, cobra would answer a misspelt app with help and
		// exit 0, or blame the flags that follow it.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the app to run: lu")
			}
			return fmt.Errorf("there is no app %q, only lu", args[0])
		},
	}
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
	c.detachable(cmd, f)
	return cmd
}

// jobFunc runs one app's job.
type jobFunc func(ctx context.Context, cluster cell.Cluster, opts cell.Options) error

// drive runs a job from a node of its own, with the local workers and the
// progress display that every app's job has.
func (c *cli) drive(stop *stopper, f *runFlags, job jobFunc) (err error) {
	defer func() { err = f.explain(err, stop.gently.Err() != nil) }()
	go tendHeap(stop.now)
	a, err := c.clusterForRun()
	if err != nil {
		return err
	}
	founding := a.founds()
	own := f.node
	if founding {
		own.listen = cmp.Or(own.listen, "127.0.0.1:0")
	}
	if !founding && f.local.n == 0 && own.workers.n > 0 {
		c.console.printf("--workers has no effect: with a seed this process only drives; --local adds workers")
	}
	if !founding || f.local.n > 0 {
		own.workers = count{0, true}
	}
	node, err := c.startNode(stop.gently, own, a)
	if err != nil {
		return err
	}
	defer func() {
		// The job has its outcome by now, and a poor exit does not change it.
		if leaveErr := leaveCluster(stop, node); leaveErr != nil && err == nil {
			c.console.printf("phx: %v", leaveErr)
		}
	}()
	if founding {
		c.console.printf("add workers with: %s", a.membershipOf(node).Join)
	}

	workers, err := c.startLocalWorkers(stop, f, node, own.listen, a.token)
	if err != nil {
		return err
	}
	defer workers.dismiss(stop)

	if f.checkpointDir != "" && time.Duration(f.checkpointEvery) == cell.Never {
		c.console.printf("with --checkpoint-every never, %s gets a checkpoint only if the job parks", f.checkpointDir)
	}
	view := newProgressView(c.console, f.checkpointDir)
	defer view.close()
	return job(stop.gently, node, cell.Options{
		MinNodes: max(f.minNodes.n, int(workers.present.Load())), Where: f.where, NoBalance: f.noBalance, OnProgress: view.onProgress,
		CheckpointEvery: time.Duration(f.checkpointEvery), CheckpointDir: f.checkpointDir, Resume: f.resume,
	})
}

func (c *cli) clusterForRun() (access, error) {
	if len(c.seedList()) > 0 || c.byName() {
		return c.existingCluster()
	}
	t, err := token.FindOrCreate(c.tokenFile)
	if unstored, ok := errors.AsType[*token.StoreError](err); ok {
		// A read-only home is no reason to refuse a job that needs nobody else.
		c.console.printf("nobody else can join this job: %v", unstored)
		return access{token: token.Token{Secret: token.New()}}, nil
	}
	return access{token: t}, err
}
