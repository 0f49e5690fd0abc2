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
			if n.Name == name {
				blockers = append(blockers, fmt.Sprintf("it has %d cells of job %s", n.Cells, j.ID))
			}
		}
		if j.Waiting != "" {
			blockers = append(blockers, fmt.Sprintf("job %s is %s", j.ID, waitingNote(j.Waiting)))
		}
	}
	return cmp.Or(strings.Join(blockers, "; "), "its log says what it waits for")
}

func (c *cli) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "End the cluster",
		Long: `End the cluster: all its jobs fail, and then all its members exit with 0.
Checkpoints that are on disk stay there, for --resume.
To take one member out, use phx leave.`,
		Example: "  phx stop --seed host:7470",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("stop ends the whole cluster, and takes no argument: did you mean `phx leave %[1]s` or `phx cancel %[1]s`?", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var r stopResult
			err := c.ask(0, func(ctx context.Context, client control.Client, _ []string) (_ result, err error) {
				r.Members, err = client.Stop(ctx)
				return r, err
			})(cmd, args)
			if missed := r.names(control.Unreached); err == nil && missed != "" {
				return failureError{fmt.Errorf("%s did not answer, and may still be running: end phx there with SIGTERM", missed)}
			}
			return err
		},
	}
}

type stopResult struct {
	Members []control.StopResult `json:"members"`
}

func (r stopResult) text() string {
	var b strings.Builder
	for _, state := range []control.StopState{control.Stopped, control.Stopping, control.Unreached} {
		if names := r.names(state); names != "" {
			fmt.Fprintf(&b, "%s: %s\n", state, names)
		}
	}
	return b.String()
}

func (r stopResult) names(state control.StopState) string {
	var names []string
	for _, m := range r.Members {
		if m.State == state {
			names = append(names, m.Name)
		}
	}
	return strings.Join(names, ", ")
}
