package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

func (c *cli) whyCommand() *cobra.Command {
	var stacks string
	cmd := &cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job hangs",
		Long: `Say why a job hangs, the likeliest cause first.

Then come each node's running handlers, blocked calls and waiting messages.
The job is not disturbed. phx status lists the jobs' IDs. For a program that
starts its own nodes, give the name of its space.`,
		Example: "  phx why lu-3qvdpk --seed host:7470\n  phx why lu-3qvdpk --seed host:7470 --stacks node7",
		Args:    oneArg("the ID of a job"),
		RunE: verb(func(ctx context.Context, args []string) error {
			ctx, cancel := context.WithTimeout(ctx, statusTimeout)
			defer cancel()
			return c.ask(ctx, func(ctx context.Context, client control.Client) (result, error) {
				cluster, err := client.Inspect(ctx, inspect.Query{Job: args[0], Stacks: stacks})
				if err != nil {
					return nil, err
				}
				return explainJob(cluster, args[0], stacks)
			})
		}),
	}
	cmd.Flags().StringVar(&stacks, "stacks", "", "add the goroutines of the member with this `name` or ID, and of the job's process there")
	return cmd
}

// whyResult has types of its own, so that those of package inspect are free to change.
type whyResult struct {
	Causes []string    `json:"causes"`
	Parts  []whyPart   `json:"parts"`
	Stacks []whyStacks `json:"stacks,omitempty"`
}

type whyStacks struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Role string `json:"role"`
	// Text is empty if the member was silent.
	Text string `json:"text"`
}

func explainJob(c inspect.Cluster, job, stacks string) (result, error) {
	r := whyResult{Causes: inspect.Explain(c, job), Parts: partsOf(c, job)}
	var silent []string
	for _, n := range c.Nodes {
		wanted := whyStacks{Name: n.Name, ID: n.ID, Role: n.Role}
		if n.Snapshot == nil {
			silent = append(silent, n.Name)
		} else {
			wanted.Text = n.Snapshot.Stacks
		}
		if control.AnswersTo(n.ID, n.Name, stacks) && (n.Job == "" || n.Job == job) {
			r.Stacks = append(r.Stacks, wanted)
		}
	}
	slices.Reverse(r.Stacks) // a program's process before its parent
	switch {
	case r.Causes != nil:
		return r, nil
	case silent != nil:
		return nil, fmt.Errorf("no member that answers knows of a job %q, and there is no answer from %s", job, strings.Join(silent, ", "))
	}
	return nil, fmt.Errorf("no job %q is running: `phx status` lists the jobs", job)
}

func (r whyResult) text() string {
	var b strings.Builder
	b.WriteString(strings.Join(r.Causes, "\nAlso: ") + "\n\n")
	for _, p := range r.Parts {
		fmt.Fprintf(&b, "%s: %s\n", p.Name, p.Text)
		for _, w := range p.Waits {
			fmt.Fprintf(&b, "  %-8s %s\n", w.Kind, w.Text)
		}
	}
	for _, s := range r.Stacks {
		fmt.Fprintf(&b, "\ngoroutines of %s (%s, %.8s):\n\n%s", s.Name, s.Role, s.ID, cmp.Or(s.Text, "no answer\n"))
	}
	return b.String()
}
