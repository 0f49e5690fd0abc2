package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/vnode/cell"
)

// demoNode is a process of the demo. links is as in --links.
type demoNode struct{ name, links string }

const everyLink = "shm,tcp,quic"

var demoFounders = []demoNode{{"ash", everyLink}, {"birch", everyLink}, {"cedar", everyLink}}

// demoAct is what happens once the job is so many percent done. The story goes by
// that and not by the clock, so that it is the same on a machine of any speed.
type demoAct struct {
	percent     int
	line        string
	join        []demoNode
	leave, kill string
}

var demoStory = []demoAct{
	{percent: 10, line: "starting elm and fir: they join the running job, and cells move to them", join: []demoNode{{"elm", everyLink}, {"fir", "tcp"}}},
	{percent: 24, line: "starting hazel: it has only QUIC and fir only TCP, so others relay between them", join: []demoNode{{"hazel", "quic"}}},
	{percent: 40, line: "asking birch to leave: it hands its cells over, and no work is lost", leave: "birch"},
	{percent: 54, line: "killing cedar without warning: the job goes back to its last checkpoint", kill: "cedar"},
	{percent: 74, line: "starting larch in its place", join: []demoNode{{"larch", everyLink}}},
}

// The story has so many nodes at work at the most, and on average.
const demoPeakNodes, demoMeanNodes = 6, 4

// checkpointPatience is the percent of the job for which a kill waits for a fresh checkpoint.
const checkpointPatience = 15

// due takes the job's progress now and at the look before. A kill follows on a
// checkpoint, so that the work to do again does not make the demo long.
func (a demoAct) due(before, now cell.Progress) bool {
	done := percent(now.Done, now.Total)
	if a.kill != "" && now.Checkpoints == before.Checkpoints {
		return done >= a.percent+checkpointPatience
	}
	return done >= a.percent
}

func (a demoAct) play(ctx context.Context, nodes *demoNodes) error {
	if a.leave != "" {
		nodes.leave(a.leave)
	}
	if a.kill != "" {
		nodes.kill(a.kill)
	}
	return nodes.join(ctx, a.join...)
}

// demoNodes are the demo's processes. Each is a set of local workers of its own, and
// so ends with this process. It is for one goroutine at a time.
type demoNodes struct {
	cli     *cli
	access  access
	rate    float64
	until   time.Time // see [paced]
	started map[string]*localWorkers
}

// join returns once the nodes are members.
func (d *demoNodes) join(ctx context.Context, nodes ...demoNode) error {
	if d.started == nil {
		d.started = map[string]*localWorkers{}
	}
	joined := make(chan error, len(nodes))
	for _, n := range nodes {
		w := &localWorkers{console: d.cli.console}
		w.life, w.kill = context.WithCancel(context.Background())
		w.dismissed.Store(true) // its end is the story's to tell
		d.started[n.name] = w
		args := []string{
			"demo", "node", "--json", "--seed", d.access.seeds[0], "--links", n.links,
			"--rate", strconv.FormatFloat(d.rate, 'g', -1, 64), "--for", time.Until(d.until).String(),
			"--log-level", d.cli.logLevel.String(),
		}
		if err := w.start(n.name, args, d.access.token, joined); err != nil {
			return fmt.Errorf("start %s: %w", n.name, err)
		}
	}
	for range nodes {
		select {
		case err := <-joined:
			if err != nil {
				return fmt.Errorf("start a node of the demo: %w", err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (d *demoNodes) leave(name string) {
	_, _ = d.started[name].tethers[0].Write([]byte{'\n'}) // fails only if the node is gone already
}

func (d *demoNodes) kill(name string) { d.started[name].kill() }

// killAll spares the nodes a leave, as their cluster ends with them.
func (d *demoNodes) killAll() {
	for _, w := range d.started {
		w.kill()
	}
	for _, w := range d.started {
		w.running.Wait()
	}
}

// demoNodeCommand is what those processes run.
func (c *cli) demoNodeCommand() *cobra.Command {
	var rate float64
	var span time.Duration
	f := nodeFlags{zone: demoZone, listen: demoListen, workers: count{1, true}, noExec: true, leaveTimeout: timeout(25 * time.Second)}
	cmd := &cobra.Command{
		Use:    "node",
		Hidden: true,
		Args:   noArgs,
		RunE: verb(func(ctx context.Context, _ []string) error {
			stop, release := stopOnSignals(ctx)
			defer release()
			a, err := c.existingCluster()
			if err != nil {
				return err
			}
			apps = []cell.App{paced(lu.App, rate, time.Now().Add(span))}
			go followTether(os.Stdin, stop)
			return c.serve(stop, f, a, discovery.Guest, io.Discard)
		}),
	}
	cmd.Flags().StringVar(&f.name, "name", "", "the node's name")
	cmd.Flags().Var(&f.links, "links", "kinds of link to use")
	cmd.Flags().Float64Var(&rate, "rate", 0, "FLOP a second")
	cmd.Flags().DurationVar(&span, "for", 0, "how long the rate holds")
	return cmd
}
