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
		RunE: c.ask(answerTimeout, func(ctx context.Context, client control.Client, args []string) (result, error) {
			cluster, err := client.Inspect(ctx, inspect.Query{Job: args[0], Stacks: stacks})
			if err != nil {
				return nil, err
			}
			return explainJob(cluster, args[0], stacks)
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

// whyPart is a job's driver, a node's cells, or a process of a space.
type whyPart struct {
	Name   string    `json:"name"`
	ID     string    `json:"id"`
	Silent bool      `json:"silent"`
	Text   string    `json:"text"`
	Waits  []whyWait `json:"waits"`
}

// whyWait is something that runs or waits in a part.
type whyWait struct {
	Kind       string  `json:"kind"`
	Text       string  `json:"text"`
	AgeSeconds float64 `json:"age_s,omitempty"`
	Tag        *int    `json:"tag,omitempty"`
	Messages   int64   `json:"messages,omitempty"`
}

func partsOf(c inspect.Cluster, job string) (parts []whyPart) {
	add := func(id, text string, waits []whyWait) {
		n := c.Node(id)
		parts = append(parts, whyPart{n.Name, id, n.Snapshot == nil, text, append([]whyWait{}, waits...)})
	}
	v := c.About(job)
	if j := v.Job; j != nil {
		add(j.Driver, describeDriver(*j), waitsOf(j.Calls, inspect.Detail{Unread: j.Unread}))
	}
	for _, n := range v.Nodes {
		switch {
		case n.Silent:
			add(n.ID, "no answer", nil)
		case len(n.Workers)+len(n.Spaces) > 0:
		case v.Job == nil || !v.Job.HasCells(): // or else it is the driver, or has yet to get some
			add(n.ID, "no cells, and in no space", nil)
		}
		for _, w := range n.Workers {
			add(n.ID, describeWorker(w), append(tasksOf(w), waitsOf(nil, w.Detail)...))
		}
		for _, s := range n.Spaces {
			add(n.ID, describeProcess(s), waitsOf(s.Calls, s.Detail))
		}
	}
	return parts
}

func describeDriver(j inspect.Job) string {
	text := "drives job " + j.ID
	if j.Priority != 0 {
		text += fmt.Sprint(" of priority ", j.Priority)
	}
	if j.Done > 0 && j.Total > 0 {
		text += fmt.Sprintf(", %d%% done", percent(j.Done, j.Total))
	}
	if j.Tasks != nil {
		text += "; tasks: " + j.Tasks.String()
	}
	if j.Doing != "" {
		text += ", " + j.Doing
	}
	return text
}

func describeWorker(w inspect.Worker) string {
	if w.Stuck {
		return "stuck"
	} else if w.OfTasks {
		return fmt.Sprintf("tasks: %d running, %d next", len(w.Running), w.Ready)
	}
	text := fmt.Sprintf("cells %d, ready %d", w.Cells, w.Ready)
	if w.Slowed > 0 {
		text += fmt.Sprint(", slowed ", w.Slowed)
	}
	if w.Paused != "" {
		text += ", paused for the " + string(w.Paused)
	}
	return text
}

func describeProcess(s inspect.Space) string {
	if s.Self == 0 {
		return fmt.Sprintf("entering or leaving space %q", s.Name)
	}
	return fmt.Sprintf("%s of space %q, holds %s", inspect.Address(s.Self), s.Name, cmp.Or(s.Held, "no ID"))
}

func tasksOf(w inspect.Worker) (waits []whyWait) {
	for _, t := range w.Running {
		waits = append(waits, whyWait{Kind: "running", Text: fmt.Sprintf("%s, for %s", t, inspect.Age(t.AgeSeconds)), AgeSeconds: t.AgeSeconds})
	}
	return waits
}

func waitsOf(calls []inspect.Call, d inspect.Detail) (waits []whyWait) {
	for _, c := range calls {
		waits = append(waits, whyWait{Kind: "blocked", Text: fmt.Sprintf("in %s, for %s", c, inspect.Age(c.AgeSeconds)), AgeSeconds: c.AgeSeconds})
	}
	const shown = 16
	for _, w := range d.Waits[:min(len(d.Waits), shown)] {
		waits = append(waits, whyWait{Kind: "blocked", Text: w.Text})
	}
	if len(d.Waits) > shown {
		waits = append(waits, whyWait{Kind: "blocked", Text: fmt.Sprintf("at least %d more", len(d.Waits)-shown)})
	}
	add := func(kind string, mail []inspect.Mail) {
		for _, m := range mail {
			w := whyWait{Kind: kind, Text: m.String(), Messages: m.Count}
			if m.Tag != inspect.OtherTags {
				w.Tag = &m.Tag
			}
			waits = append(waits, w)
		}
	}
	add("unread", d.Unread)
	add("later", d.Later)
	add("unheld", d.Unheld)
	return waits
}
