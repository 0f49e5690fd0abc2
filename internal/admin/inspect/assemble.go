package inspect

import (
	"cmp"
	"maps"
	"slices"
)

// shortID is the length of the IDs in [Snapshot.NextHops].
const shortID = 8

// Assemble makes a cluster of its members, and may change them. known has jobs that the
// seed was told of, which are listed if their drivers are silent.
func Assemble(seed string, nodes []Node, known []Job) Cluster {
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Job, b.Job), cmp.Compare(a.ID, b.ID))
	})
	c := Cluster{Seed: seed, Nodes: nodes}
	c.Relays, c.Jobs = c.traceRelays(), c.collectJobs(known)
	for _, s := range c.snapshots {
		s.RelayedFlows, s.NextHops, s.Drives = nil, nil, nil
	}
	return c
}

// snapshots yields the members that have answered.
func (c Cluster) snapshots(yield func(Node, *Snapshot) bool) {
	for _, n := range c.Nodes {
		if n.Snapshot != nil && !yield(n, n.Snapshot) {
			return
		}
	}
}

// Node returns the member with an ID, or else a silent one that has the short ID
// for a name.
func (c Cluster) Node(id string) Node {
	if i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return Node{Member: Member{ID: id, Name: short(id)}}
}

// DriverAway reports whether a job's driver is away, or the first process of its program.
func (c Cluster) DriverAway(job, driver string) bool {
	return slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.drivesAndIsAway(job, driver) })
}

func (n Node) drivesAndIsAway(job, driver string) bool {
	return n.Away && (n.ID == driver || n.Job == job)
}

func short(id string) string { return id[:min(len(id), shortID)] }

// traceRelays follows each relayed flow through the relays' routes.
func (c Cluster) traceRelays() []Relay {
	byShortID := make(map[string]Node, len(c.Nodes))
	for _, n := range c.Nodes {
		byShortID[short(n.ID)] = n
	}
	// next returns "" if the relay has a link to the destination, or does not say.
	next := func(relay, to string) string {
		if s := byShortID[short(relay)].Snapshot; s != nil {
			for hop, beyond := range s.NextHops {
				if slices.Contains(beyond, short(to)) {
					return byShortID[hop].ID
				}
			}
		}
		return ""
	}
	relays := []Relay{}
	for n, s := range c.snapshots {
		slices.SortFunc(s.RelayedFlows, func(a, b RelayedFlow) int { return cmp.Compare(a.To, b.To) })
		for _, t := range s.RelayedFlows {
			r := Relay{From: n.ID, To: t.To}
			// The routes are not all of one instant, so they may seem to loop.
			for via := t.Via; via != "" && !slices.Contains(r.Via, via); via = next(via, t.To) {
				r.Via = append(r.Via, via)
			}
			relays = append(relays, r)
		}
	}
	return relays
}

// collectJobs merges each program with the job on cells that one of its processes drives.
// A job that is being taken over has two drivers. It is shown as the younger that answers has it.
func (c Cluster) collectJobs(known []Job) []Job {
	jobs, inner := map[string]Job{}, map[string]Job{}
	for n, s := range c.snapshots {
		for _, w := range s.Workers {
			if n.Job == "" {
				known = append(known, Job{ID: w.Job, App: w.App, Driver: w.Driver})
			}
		}
		for i, j := range s.Drives {
			if j.Driver = n.ID; n.Job == "" {
				keepYounger(jobs, j.ID, j)
			} else if i == 0 {
				keepYounger(inner, n.Job, j)
			}
		}
	}
	answered := maps.Clone(jobs)
	for _, j := range known {
		if _, ok := answered[j.ID]; !ok && c.Node(j.Driver).Snapshot == nil {
			j.Waiting, j.App = SilentDriver, cmp.Or(j.App, jobs[j.ID].App)
			jobs[j.ID] = j
		}
	}
	for id, j := range inner {
		if program, ok := jobs[id]; ok {
			j.ID, j.App, j.Driver, j.Program = id, program.App, program.Driver, true
			j.State, j.Waiting = cmp.Or(program.State, j.State), cmp.Or(program.Waiting, j.Waiting)
			jobs[id] = j
		}
	}
	sorted := []Job{}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		j := jobs[id]
		if c.DriverAway(id, j.Driver) {
			j.Waiting = AwayDriver
		}
		j.State = cmp.Or(j.State, Running)
		j.Nodes, j.Events = append([]JobNode{}, j.Nodes...), append([]Event{}, j.Events...) // so that JSON has no null
		sorted = append(sorted, j)
	}
	return sorted
}

func keepYounger(jobs map[string]Job, id string, j Job) {
	if other, ok := jobs[id]; !ok || j.AgeSeconds < other.AgeSeconds {
		jobs[id] = j
	}
}
