package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

var errInterrupted = errors.New("interrupted: the job was ended on every node")

// runFlags are the flags that the jobs of all apps take.
type runFlags struct {
	node      nodeFlags
	local     count
	minNodes  count
	noBalance bool
}

func (c *cli) runCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run APP",
		Short: "Run a job",
		Long: `Run a job, and print its result.

With --seed or --dht, this process only drives, and the cluster does the work.
Without them it is a cluster of its own, which others can join while it runs.`,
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
	flags.BoolVar(&f.noBalance, "no-balance", false, "give no work to nodes that join during the job")
	cmd.AddCommand(c.luCommand(f))
	return cmd
}

// jobFunc runs one app's job.
type jobFunc func(ctx context.Context, cluster cell.Cluster, opts cell.Options) error

// drive runs a job from a node of its own, with the local workers and the
// progress display that every app's job has.
func (c *cli) drive(stop *stopper, f *runFlags, job jobFunc) (err error) {
	defer func() {
		if err != nil && stop.gently.Err() != nil {
			err = errInterrupted
		}
	}()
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
	return c.runJob(stop.gently, f, node, job)
}

func (c *cli) runJob(ctx context.Context, f *runFlags, node *phoenix.Node, job jobFunc) error {
	view := newProgressView(c.console)
	defer view.close()
	return job(ctx, node, cell.Options{
		MinNodes: max(f.minNodes.n, f.local.n), NoBalance: f.noBalance, OnProgress: view.onProgress,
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

// jobResult holds the fields that the result of every job has.
type jobResult struct {
	Job     string  `json:"job"`
	Seconds float64 `json:"seconds"`
	Passed  bool    `json:"passed"`
	Digest  string  `json:"digest"`
	Moves   int     `json:"moves"`
	// Recoveries is 0, because a job does not survive the crash of a node.
	Recoveries int          `json:"recoveries"`
	Nodes      []nodeResult `json:"nodes"`
}

type nodeResult struct {
	Name    string  `json:"name"`
	Tasks   int64   `json:"tasks"`
	Work    float64 `json:"work"`
	BytesIn int64   `json:"bytes_in"`
	Left    bool    `json:"left"`
}

func newJobResult(report cell.Report, seconds float64, passed bool, digest string) jobResult {
	r := jobResult{Job: report.Job, Seconds: seconds, Passed: passed, Digest: digest, Moves: report.Moves}
	for _, n := range report.Nodes {
		r.Nodes = append(r.Nodes, nodeResult{n.Name, n.Tasks, n.Work, n.BytesIn, n.Left})
	}
	return r
}

// nodeTable shows who did what, if there was more than one node.
func (r jobResult) nodeTable() string {
	if len(r.Nodes) < 2 {
		return ""
	}
	var total float64
	for _, n := range r.Nodes {
		total += n.Work
	}
	rows := []string{"NODE\tWORK\tTASKS\tRECEIVED"}
	for _, n := range r.Nodes {
		name := n.Name
		if n.Left {
			name += " (left)"
		}
		rows = append(rows, fmt.Sprintf("%s\t%d%%\t%d\t%s", name, percent(n.Work, total), n.Tasks, humanize.IBytes(uint64(n.BytesIn))))
	}
	return "\n" + table(rows)
}
