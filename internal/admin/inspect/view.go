package inspect

import "slices"

// View is all that belongs to one job.
type View struct {
	// Job is nil for a space of a program that phx does not run.
	Job *Job
	// Nodes has those with a part in the job.
	Nodes []Part
}

// Part is one member's part in a [View].
type Part struct {
	ID, Name string
	Silent   bool
	Workers  []Worker
	Spaces   []Space
}

// About picks out what belongs to a job.
func (c Cluster) About(job string) (v View) {
	var expected []string // the members that count even if they are silent
	if i := slices.IndexFunc(c.Jobs, func(j Job) bool { return j.ID == job }); i >= 0 {
		v.Job, expected = &c.Jobs[i], append([]string{c.Jobs[i].Driver}, c.Jobs[i].Awaited...)
		for _, n := range v.Job.Nodes {
			expected = append(expected, n.ID)
		}
	} else if c.hasSpace(job) {
		// No driver knows its processes, so any program's own node may be one.
		for _, n := range c.Nodes {
			if n.Role == "library" {
				expected = append(expected, n.ID)
			}
		}
	}
	for _, n := range c.Nodes {
		p := Part{ID: n.ID, Name: n.Name, Silent: n.Snapshot == nil}
		if s := n.Snapshot; s != nil {
			p.Workers = slices.DeleteFunc(slices.Clone(s.Workers), func(w Worker) bool { return w.Job != job })
			p.Spaces = slices.DeleteFunc(slices.Clone(s.Spaces), func(s Space) bool { return !s.Of(job) })
		}
		if len(p.Workers)+len(p.Spaces) > 0 || job != "" && n.Job == job || p.Silent && slices.Contains(expected, n.ID) {
			v.Nodes = append(v.Nodes, p)
		}
	}
	return v
}

func (c Cluster) hasSpace(job string) bool {
	for _, s := range c.snapshots {
		if slices.ContainsFunc(s.Spaces, func(s Space) bool { return s.Of(job) }) {
			return true
		}
	}
	return false
}

func (v View) workers(yield func(string, Worker) bool) {
	for _, p := range v.Nodes {
		for _, w := range p.Workers {
			if !yield(p.Name, w) {
				return
			}
		}
	}
}

func (v View) spaces(yield func(string, Space) bool) {
	for _, p := range v.Nodes {
		for _, s := range p.Spaces {
			if !yield(p.Name, s) {
				return
			}
		}
	}
}
