package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

// pingTimeout is longer than the seed's own limit, whose error says more.
const pingTimeout = time.Minute

func (c *cli) pingCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ping NAME",
		Short: "Find the shortest path from the seed to a member",
		Long: "Find the shortest path from the seed to a member, and exchange a message on it.\n" +
			"Where there is no direct link, that takes some seconds.",
		Example: "  phx ping laptop --seed host:7470",
		Args:    oneArg("the name of a member"),
		RunE: c.ask(pingTimeout, func(ctx context.Context, client control.Client, args []string) (result, error) {
			path, err := client.Ping(ctx, args[0])
			return pingResult(path), err
		}),
	}
}

type pingResult control.Path

func (p pingResult) text() string {
	way, rtt := strings.Join(p.Path, " -> "), roundTrip(p.RTTMicros)
	switch p.Hops {
	case 0:
		return way + " is the seed itself: 0 hops\n"
	case 1:
		return fmt.Sprintf("%s: 1 hop over %s, round trip %s\n", way, p.Link, rtt)
	}
	return fmt.Sprintf("%s: %d hops, relayed, round trip %s\nFor a direct path, run `phx doctor` on the machine at either end.\n", way, p.Hops, rtt)
}
