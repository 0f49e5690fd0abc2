package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

type resumeResult struct {
	Resumed string `json:"resumed"`
}

func (r resumeResult) text() string { return "job " + r.Resumed + " goes on\n" }

func (c *cli) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume JOB",
		Short: "Let a paused job go on",
		Long: `Let a job go on after phx pause.

To continue one that has ended from its checkpoint, use phx run --resume.`,
		Example: "  phx resume lu-3qvdpk --seed host:7470",
		Args:    oneArg("the ID of a job"),
		RunE: c.ask(0, func(ctx context.Context, client control.Client, args []string) (result, error) {
			return resumeResult{args[0]}, client.Pause(ctx, args[0], false)
		}),
	}
}
