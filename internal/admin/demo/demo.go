// Package demo is `phx demo`: a job of LU on local processes that join, leave and crash
// by a script. demo.go has the script, and pace.go fits the job to the machine.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/local"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// MinDuration leaves time for a crash.
	MinDuration = 5 * time.Second
	// DefaultDuration is long enough to follow each event on the dashboard.
	DefaultDuration = 35 * time.Second
	checkpoints     = 10
	// overtime is how late the job may be before its nodes stop holding back.
	overtime = 10 * time.Second
)

// member is a process of the demo. links is as in --links.
type member struct{ name, links string }

const everyLink = "shm,tcp,quic"

var founders = []member{{"ash", everyLink}, {"birch", everyLink}, {"cedar", everyLink}}

// event is what happens once the job is so many percent done. The script goes by
// that and not by the clock, so that it is the same on a machine of any speed.
type event struct {
	percent     int
	line        string
	join        []member
	leave, kill string
}

var script = []event{
	{percent: 10, line: "starting elm and fir: they join the running job, and cells move to them", join: []member{{"elm", everyLink}, {"fir", "tcp"}}},
	{percent: 24, line: "starting hazel: it has only QUIC and fir only TCP, so others relay between them", join: []member{{"hazel", "quic"}}},
	{percent: 40, line: "asking birch to leave: it hands its cells over, and no work is lost", leave: "birch"},
	{percent: 54, line: "killing cedar without warning: the job goes back to its last checkpoint", kill: "cedar"},
	{percent: 74, line: "starting larch in its place", join: []member{{"larch", everyLink}}},
}

// The script has so many nodes at work at the most, and on average.
const peakNodes, meanNodes = 6, 4

// checkpointWait is the percent of the job for which a kill waits for a fresh checkpoint.
const checkpointWait = 15

// due takes the job's progress now and at the report before. A kill follows on a
// checkpoint, so that the work to do again does not make the demo long.
func (e event) due(before, now cell.Progress) bool {
	done := int(100 * now.Done / max(1, now.Total))
	if e.kill != "" && now.Checkpoints == before.Checkpoints {
		return done >= e.percent+checkpointWait
	}
	return done >= e.percent
}

// Demo is one run of the script.
type Demo struct {
	Size
	Duration time.Duration
	Driver   *node.Node
	Workers  *local.Workers
	// Command returns the arguments of a worker that has those links, and calls [Paced]
	// with the Size's rate and that span.
	Command func(links string, span time.Duration) []string
	// OnProgress shows the job, and OnEvent a line of the script.
	OnProgress func(cell.Progress)
	OnEvent    func(p cell.Progress, line string)
}

// Run runs the job, and plays the script beside it.
func (d Demo) Run(ctx context.Context) (*lu.Result, error) {
	until := time.Now().Add(d.Duration + overtime)
	if err := d.play(ctx, event{join: founders}, until); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	due := make(chan event, len(script))
	var playing sync.WaitGroup
	defer playing.Wait()
	defer close(due)
	defer cancel(nil)
	playing.Go(func() {
		for e := range due {
			if err := d.play(ctx, e, until); err != nil {
				cancel(err)
				return
			}
		}
	})
	coming, before := script, cell.Progress{}
	solved, err := lu.Solve(ctx, d.Driver, lu.Config{N: d.N, Seed: 1, Block: block, RowClasses: rowClasses, Options: cell.Options{
		MinNodes: len(founders), CheckpointEvery: d.Duration / checkpoints,
		OnProgress: func(p cell.Progress) {
			d.OnProgress(p)
			for ; len(coming) > 0 && coming[0].due(before, p); coming = coming[1:] {
				d.OnEvent(p, coming[0].line)
				due <- coming[0]
			}
			before = p
		},
	}})
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return solved, err
}

// play returns once the event's new nodes are members.
func (d Demo) play(ctx context.Context, e event, until time.Time) error {
	if e.leave != "" {
		d.Workers.Leave(e.leave)
	}
	if e.kill != "" {
		d.Workers.Kill(e.kill)
	}
	args := map[string][]string{}
	for _, m := range e.join {
		args[m.name] = d.Command(m.links, time.Until(until))
	}
	if err := d.Workers.Start(ctx, args); err != nil {
		return fmt.Errorf("start a node of the demo: %w", err)
	}
	return nil
}
