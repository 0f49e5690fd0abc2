package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

func (c *cli) routesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "routes",
		Short:   "Show the seed's present route to each member",
		Long:    "Show the seed's present route to each member.\nTraffic shortens a route where it can; phx ping shows what it settles on.",
		Example: "  phx routes --seed host:7470",
		Args:    noArgs,
		RunE: c.ask(answerTimeout, func(ctx context.Context, client control.Client, _ []string) (result, error) {
			routes, err := client.Routes(ctx)
			return routesResult(routes), err
		}),
	}
}

type routesResult control.Routes

func (r routesResult) text() string {
	if len(r.Routes) == 0 {
		return r.From + " is the only member.\n"
	}
	rows := []string{"TO\tID\tHOPS\tLINK\tVIA\tFIRST LINK\tROUND TRIP"}
	for _, route := range r.Routes {
		if route.Hops == nil {
			rows = append(rows, fmt.Sprintf("%s\t%.8s\tno route\t-\t-\t-\t-", route.Name, route.ID))
			continue
		}
		via, role := route.Via, "shortcut"
		if *route.Hops == 1 {
			via = "-"
		}
		if route.Backbone {
			role = "backbone"
		}
		rows = append(rows, fmt.Sprintf("%s\t%.8s\t%d\t%s\t%s\t%s\t%s",
			route.Name, route.ID, *route.Hops, route.Link, via, role, roundTrip(route.RTTMicros)))
	}
	return "Routes from " + r.From + ":\n\n" + table(rows)
}

// roundTrip formats a time in microseconds, where 0 is unknown.
func roundTrip(micros int64) string {
	if micros == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f ms", float64(micros)/1000)
}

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
