package main

import (
	"context"
	"fmt"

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
