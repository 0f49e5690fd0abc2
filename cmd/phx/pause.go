package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

type pauseResult struct {
	Paused string `json:"paused"`
}

func (r pauseResult) text() string {
	return "job " + r.Paused + " is paused; `phx resume " + r.Paused + "` lets it go on\n"
}

func (c *cli) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause JOB",
		Short: "Free a job's cores for others",
		Long: `Free a job's cores for others, until phx resume.

Its running handlers end, and no more start. It keeps its memory.
phx status lists the jobs' IDs.`,
		Example: "  phx pause lu-3qvdpk --seed host:7470",
		Args:    oneArg("the ID of a job"),
		RunE: c.ask(0, func(ctx context.Context, client control.Client, args []string) (result, error) {
			return pauseResult{args[0]}, client.Pause(ctx, args[0], true)
		}),
	}
}
