package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/detached"
)

const leaveNoteEvery = 3 * time.Second

type leaveResult struct {
	Left string `json:"left"`
}

func (r leaveResult) text() string { return r.Left + " has left\n" }

func (c *cli) leaveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "leave NAME",
		Short:   "Have a node hand its work over and exit",
		Long:    "Have a node hand its work over and exit, and wait until it has.\nWhere names repeat, give the node's ID from phx status.",
		Example: "  phx leave node7 --seed host:7470",
		Args:    oneArg("the name of a member"),
		RunE: c.ask(0, func(ctx context.Context, client control.Client, args []string) (result, error) {
			defer cond.Go(ctx, func(ctx context.Context) { c.reportLeave(ctx, client, args[0]) })()
			return leaveResult{args[0]}, client.Leave(ctx, args[0])
		}),
	}
}

// reportLeave says now and then what holds a leave up, until ctx ends.
func (c *cli) reportLeave(ctx context.Context, client control.Client, target string) {
	for cond.Sleep(ctx, leaveNoteEvery) == nil {
		// A seed that does not answer is the leave's own to report.
		status, _ := client.Status(ctx)
		for _, m := range status.Members {
			if m.State == discovery.Leaving.String() && (m.Name == target || strings.HasPrefix(m.ID, target)) {
				c.console.printf("%s is still leaving: %s", m.Name, leaveBlockers(m.Name, status.Jobs))
			}
		}
	}
}

// leaveBlockers says which jobs a node's leave may be waiting for, as far as a status shows.
func leaveBlockers(name string, jobs []control.Job) string {
	var blockers []string
	for _, j := range jobs {
		if j.Driver == name || j.Driver == detached.DriverName(name) {
			blockers = append(blockers, "it drives job "+j.ID)
		}
		for _, n := range j.Nodes {
			if n.Name == name && j.Tasks != nil {
				blockers = append(blockers, "it finishes its tasks of job "+j.ID)
			} else if n.Name == name {
				blockers = append(blockers, fmt.Sprintf("it has %d cells of job %s", n.Cells, j.ID))
			}
		}
		if j.Waiting != "" {
			blockers = append(blockers, fmt.Sprintf("job %s is %s", j.ID, waitingNote(j.Waiting)))
		}
	}
	return cmp.Or(strings.Join(blockers, "; "), "its log says what it waits for")
}
