package main

import (
	"cmp"
	"fmt"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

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
	if j.Done > 0 && j.Total > 0 {
		text += fmt.Sprintf(", %d%% done", percent(j.Done, j.Total))
	}
	if j.Doing != "" {
		text += ", " + j.Doing
	}
	return text
}

func describeWorker(w inspect.Worker) string {
	if w.Stuck {
		return "stuck"
	}
	text := fmt.Sprintf("cells %d, ready %d", w.Cells, w.Ready)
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
