package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/control"
	"github.com/phx-grid/phx/internal/inspect"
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

type whyResult struct {
	Causes []string `json:"causes"`
	inspect.View
	Stacks []whyStacks `json:"stacks,omitempty"`

	driver string
}

type whyStacks struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role string `json:"role"`
	// Text is empty if the member was silent.
	Text string `json:"text"`
}

func explainJob(c inspect.Cluster, job, stacks string) (result, error) {
	r := whyResult{Causes: inspect.Explain(c, job), View: c.About(job)}
	var silent []string
	for _, n := range c.Nodes {
		wanted := whyStacks{ID: n.ID, Name: n.Name, Role: n.Role}
		if n.Snapshot == nil {
			silent = append(silent, n.Name)
		} else {
			wanted.Text = n.Snapshot.Stacks
		}
		if (wanted.Text != "" || n.Name == stacks || n.ID == stacks) && (n.Job == "" || n.Job == job) {
			r.Stacks = append(r.Stacks, wanted)
		}
	}
	slices.Reverse(r.Stacks) // a program's process before its parent
	switch {
	case r.Causes == nil && silent != nil:
		return nil, fmt.Errorf("no member that answers knows of a job %q, and there is no answer from %s", job, strings.Join(silent, ", "))
	case r.Causes == nil:
		return nil, fmt.Errorf("no job %q is running: `phx status` lists the jobs", job)
	case r.Job != nil:
		r.driver = c.Node(r.Job.Driver).Name
	}
	return r, nil
}

func (r whyResult) text() string {
	var b strings.Builder
	b.WriteString(r.Causes[0] + "\n")
	for _, cause := range r.Causes[1:] {
		b.WriteString("Also: " + cause + "\n")
	}
	if j := r.Job; j != nil {
		fmt.Fprintf(&b, "\njob %s, driven by %s", j.ID, r.driver)
		if j.Done > 0 && j.Total > 0 {
			fmt.Fprintf(&b, ", %d%% done", int(100*j.Done/j.Total))
		}
		if j.Doing != "" {
			b.WriteString(", " + j.Doing)
		}
		b.WriteString("\n")
		writeWaits(&b, j.Calls, inspect.Detail{Unread: j.Unread})
	}
	for _, n := range r.Nodes {
		writePart(&b, n)
	}
	for _, s := range r.Stacks {
		if s.Text == "" {
			s.Text = "no answer\n"
		}
		fmt.Fprintf(&b, "\ngoroutines of %s (%s, %.8s):\n\n%s", s.Name, s.Role, s.ID, s.Text)
	}
	return b.String()
}

func writePart(b *strings.Builder, n inspect.Part) {
	if n.Silent {
		fmt.Fprintf(b, "%s: no answer\n", n.Name)
	} else if len(n.Workers)+len(n.Spaces) == 0 {
		fmt.Fprintf(b, "%s: no cells, and in no space\n", n.Name)
	}
	for _, w := range n.Workers {
		if w.Stuck {
			fmt.Fprintf(b, "%s: stuck\n", n.Name)
			continue
		}
		fmt.Fprintf(b, "%s: cells %d, ready %d\n", n.Name, w.Cells, w.Ready)
		if w.Paused != "" {
			fmt.Fprintf(b, "  paused   for the %s\n", w.Paused)
		}
		for _, t := range w.Running {
			fmt.Fprintf(b, "  running  %s, for %s\n", t, inspect.Age(t.AgeSeconds))
		}
		writeWaits(b, nil, w.Detail)
	}
	for _, s := range n.Spaces {
		if s.Self == 0 {
			fmt.Fprintf(b, "%s: entering or leaving space %q\n", n.Name, s.Name)
			continue
		}
		fmt.Fprintf(b, "%s: %s of space %q, holds %s\n", n.Name, inspect.Address(s.Self), s.Name, cmp.Or(s.Held, "no ID"))
		writeWaits(b, s.Calls, s.Detail)
	}
}

func writeWaits(b *strings.Builder, calls []inspect.Call, d inspect.Detail) {
	for _, c := range calls {
		fmt.Fprintf(b, "  blocked  in %s, for %s\n", c, inspect.Age(c.AgeSeconds))
	}
	write := func(what string, mail []inspect.Mail) {
		for _, m := range mail {
			fmt.Fprintf(b, "  %-8s %s\n", what, m)
		}
	}
	write("unread", d.Unread)
	write("put off", d.Later)
	write("unheld", d.Unheld)
}
