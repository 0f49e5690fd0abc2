package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/doctor"
	"github.com/phx-grid/phx/routing/link"
)

func (c *cli) doctorCommand() *cobra.Command {
	var cfg doctor.Config
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Test this machine's connections to a cluster, and say what to open",
		Long: "Test which members this machine can dial, which can dial it, and what NAT it is behind,\n" +
			"and say what would turn a relayed path into a direct one. It does not join.",
		Example: "  phx doctor --seed host:7470",
		Args:    noArgs,
		RunE: c.ask(0, func(ctx context.Context, client control.Client, _ []string) (result, error) {
			report, err := doctor.Examine(ctx, client, cfg)
			return doctorResult(report), err
		}),
	}
	cmd.Flags().StringVar(&cfg.Listen, "listen", "", "the `host:port` to test, as a node here would be given (default: every interface, port 7470)")
	cmd.Flags().StringSliceVar(&cfg.Advertise, "advertise", nil, "`host:port` that members should dial, in place of this machine's addresses")
	return cmd
}

type doctorResult doctor.Report

func (r doctorResult) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "This machine: %s", strings.Join(r.Addrs, ", "))
	if r.Node != "" {
		fmt.Fprintf(&b, ", where %s is running", r.Node)
	}
	fmt.Fprintf(&b, "\n%s\n\n", doctor.Report(r).DescribeNAT())
	if len(r.Members) > 0 {
		rows := []string{"MEMBER\tWE DIAL IT\tIT DIALS US\tPATH"}
		for _, m := range r.Members {
			in := protocols(m.In)
			if m.Silent {
				in = "did not report"
			}
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", m.Name, protocols(m.Out), in, m.Path))
		}
		b.WriteString(table(rows) + "\n")
	}
	for _, advice := range r.Advice {
		b.WriteString(advice + "\n")
	}
	return b.String()
}

// protocols names kinds of link as a firewall does.
func protocols(kinds []link.Kind) string {
	if len(kinds) == 0 {
		return "no"
	}
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = map[link.Kind]string{link.TCP: "TCP", link.QUIC: "UDP"}[kind]
	}
	return strings.Join(names, ", ")
}
