package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/control"
)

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
		RunE: verb(func(ctx context.Context, args []string) error {
			return c.ask(ctx, func(ctx context.Context, client control.Client) (result, error) {
				return leaveResult{args[0]}, client.Leave(ctx, args[0])
			})
		}),
	}
}
