package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	demoListen = "127.0.0.1:0"
	// demoZone stands in for the host's name, which a screenshot should not give away.
	demoZone = "demo"

	usualDemoDuration, minDemoDuration = 35 * time.Second, 5 * time.Second
	demoCheckpoints                    = 10
	// demoOvertime is how late the job may be before its nodes stop holding back.
	demoOvertime = 10 * time.Second
)

type demoFlags struct {
	n        count
	duration timeout
	ui       httpAddr
}

func (c *cli) demoCommand() *cobra.Command {
	f := demoFlags{duration: timeout(usualDemoDuration)}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a job survive nodes that join, leave and crash",
		Long: `Solve a linear system on a cluster of processes on this machine, while some of them
join, one leaves and one is killed. The terminal tells the story, the dashboard
shows it, and the solution is verified.

Each node is held to a fixed rate, as if it were a small machine of its own. The
cluster is on loopback, has a token of its own, and leaves nothing behind.`,
		Example: "  phx demo\n  phx demo --duration 3m",
		Args:    noArgs,
		RunE: verb(func(ctx context.Context, _ []string) error {
			switch {
			case f.n.given && f.n.n < minDemoOrder:
				return usageError{fmt.Errorf("--n must be at least %d, so that every node gets cells", minDemoOrder)}
			case time.Duration(f.duration) < minDemoDuration:
				return usageError{fmt.Errorf("--duration must be at least %v, so that there is time for a crash", minDemoDuration)}
			}
			stop, release := stopOnSignals(ctx)
			defer release()
			err := c.demo(stop, f)
			if err != nil && stop.gently.Err() != nil {
				return errInterrupted
			}
			return err
		}),
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if !cmd.Flags().Changed("log-level") { // the story tells all that there is to warn of
			c.logLevel = logLevel(slog.LevelError)
		}
	}
	flags := cmd.Flags()
	flags.Var(&f.duration, "duration", "about how long the job is to take")
	flags.Var(&f.n, "n", "solve N equations (default: chosen for this machine)")
	flags.Var(&f.ui, "listen", uiListenUsage)
	cmd.AddCommand(c.demoNodeCommand())
	return cmd
}

func (c *cli) demo(stop *stopper, f demoFlags) (err error) {
	go tendHeap(stop.now)
	page, err := c.openUI(uiFlag{f.ui, true})
	if err != nil {
		return err
	}
	defer page.close(nil)

	a := access{token: token.Token{Secret: token.New()}}
	speed, err := coreSpeed(stop.gently, a.token)
	if err != nil {
		return fmt.Errorf("measure this machine: %w", err)
	}
	duration := time.Duration(f.duration)
	size := sizeDemo(f.n.n, duration, speed, machine.CPUs(), machine.Memory())

	driver, err := c.startNode(stop.gently, nodeFlags{name: "demo", zone: demoZone, listen: demoListen, workers: count{0, true}}, a, discovery.Guest, nil)
	if err != nil {
		return err
	}
	defer driver.Close()
	a.seeds = []string{driver.Addr()}
	nodes := &demoNodes{cli: c, access: a, rate: size.rate, until: time.Now().Add(duration + demoOvertime)}
	defer nodes.killAll()
	page.serve(driver)
	defer func() { page.close(err) }()

	c.console.printf("solving %s equations (%s) on nodes that are each a process, held to %s",
		humanize.Comma(int64(size.n)), humanize.IBytes(uint64(8*size.n*size.n)), humanize.SIWithDigits(size.rate, 0, "FLOP/s"))
	solved, err := c.playDemo(stop.gently, driver, nodes, size.n, duration)
	if err != nil {
		return err
	}
	return c.printSolution(solved)
}

// playDemo runs the job, and beside it the story.
func (c *cli) playDemo(ctx context.Context, driver *node.Node, nodes *demoNodes, n int, duration time.Duration) (*lu.Result, error) {
	if err := nodes.join(ctx, demoFounders...); err != nil {
		return nil, err
	}
	view := newProgressView(c.console, "")
	defer view.close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cues := make(chan demoAct, len(demoStory))
	played := make(chan struct{})
	go func() {
		defer close(played)
		for act := range cues {
			if err := act.play(ctx, nodes); err != nil {
				cancel(err)
				return
			}
		}
	}()
	coming, before := demoStory, cell.Progress{}
	solved, err := lu.Solve(ctx, driver, lu.Config{N: n, Seed: 1, Block: demoBlock, RowClasses: demoRowClasses, Options: cell.Options{
		MinNodes: len(demoFounders), CheckpointEvery: duration / demoCheckpoints,
		OnProgress: func(p cell.Progress) {
			view.onProgress(p)
			for ; len(coming) > 0 && coming[0].due(before, p); coming = coming[1:] {
				view.news(p, "> %s", coming[0].line)
				cues <- coming[0]
			}
			before = p
		},
	}})
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = cause
	}
	cancel(errors.New("the job has ended"))
	close(cues)
	<-played
	return solved, err
}
