package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/node/guest"
)

func (c *cli) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the members and jobs, as the seed sees them",
		Example: "  phx status --seed host:7470",
		Args:    noArgs,
		RunE: c.ask(answerTimeout, func(ctx context.Context, client control.Client, _ []string) (result, error) {
			status, err := client.StatusWithLoads(ctx)
			return statusResult(status), err
		}),
	}
}

type statusResult control.Status

func (s statusResult) text() string {
	members := []string{"NAME\tID\tROLE\tSTATE\tWORKERS\tHOPS\tLINK\tADDRESS\tBUSY\tCPU\tMEMORY\tVERSION"}
	labelled := slices.ContainsFunc(s.Members, func(m control.Member) bool { return len(m.Labels) > 0 })
	if labelled {
		members[0] += "\tLABELS"
	}
	byName := func(a, b control.Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Job, b.Job)) }
	for _, m := range slices.SortedStableFunc(slices.Values(s.Members), byName) {
		hops, addr := "no route", "-"
		if m.Hops != nil {
			hops = strconv.Itoa(*m.Hops)
		}
		if len(m.Addrs) > 0 {
			addr = m.Addrs[0]
		}
		role := m.Role
		if m.Job != "" {
			role += " of " + m.Job
		}
		if m.Away {
			m.State += " (away)"
		}
		row := fmt.Sprintf("%s\t%.8s\t%s\t%s\t%d\t%s\t%s\t%s", m.Name, m.ID, role, m.State, m.Workers, hops, cmp.Or(m.Link, "-"), addr)
		row += "\t" + loadColumns(m)
		if labelled {
			row += "\t" + cmp.Or(guest.Labels(m.Labels).String(), "-")
		}
		members = append(members, row)
	}
	if len(s.Jobs) == 0 {
		return table(members) + "\nNo job is running.\n"
	}
	jobs := []string{"JOB\tAPP\tDRIVER\tSTATE\tPRIORITY\tDONE\tCELLS"}
	for _, j := range s.Jobs {
		var notes []string
		for _, n := range j.Nodes {
			notes = append(notes, fmt.Sprintf("%s: %d", n.Name, n.Cells))
		}
		if j.Tasks != nil {
			notes = []string{"tasks: " + j.Tasks.String()}
		}
		if j.Waiting != "" {
			notes = append(notes, waitingNote(j.Waiting))
		}
		jobs = append(jobs, fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%d%%\t%s",
			j.ID, j.App, j.Driver, j.State, j.Priority, int(100*j.Progress), strings.Join(notes, ", ")))
	}
	return table(members) + "\n" + table(jobs)
}

// loadColumns has the handlers that run, the use of the CPU and of --memory, and the version.
func loadColumns(m control.Member) string {
	if m.Load == nil {
		return "-\t-\t-\t-"
	}
	return fmt.Sprintf("%d\t%.0f%%\t%s of %s\t%s", m.Load.Handlers, 100*m.Load.CPU,
		humanize.IBytes(uint64(m.Load.MemoryBytes)), humanize.IBytes(uint64(m.Load.BudgetBytes)), history.OneLine(m.Version))
}
