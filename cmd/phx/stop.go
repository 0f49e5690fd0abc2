package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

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
				return fmt.Errorf("%s did not answer, and may still be running: end phx there with SIGTERM", missed)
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
