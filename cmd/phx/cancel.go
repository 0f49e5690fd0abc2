package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

type cancelResult struct {
	Canceled string `json:"canceled"`
}

func (r cancelResult) text() string { return "job " + r.Canceled + " is canceled\n" }

func (c *cli) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel JOB",
		Short:   "End a job on every node",
		Long:    "End a job on every node. Its driver exits with 1.\nphx status lists the jobs' IDs.",
		Example: "  phx cancel lu-3qvdpk --seed host:7470",
		Args:    oneArg("the ID of a job"),
		RunE: c.ask(0, func(ctx context.Context, client control.Client, args []string) (result, error) {
			return cancelResult{args[0]}, client.Cancel(ctx, args[0])
		}),
	}
}
