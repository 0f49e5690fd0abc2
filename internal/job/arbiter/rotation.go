package arbiter

import (
	"math/rand/v2"
	"slices"

	"github.com/phx-grid/phx/internal/job"
)

// Rivals are jobs of one priority that compete for one host's cores.
type Rivals []job.Key

// rotation has the jobs that take turns, beginning with the one that has waited longest.
type rotation []job.Key

// next returns the order of the jobs in a new slice. First come its owners: each job in turn,
// unless an earlier owner is its rival. So an owner has all of its hosts, and jobs on
// different hosts share a slice. The rest get what the owners leave idle. Their order is
// shuffled, so that none has the good of an idle owner every time.
func (r *rotation) next(all []Rivals, slice uint64) []job.Key {
	groups := map[job.Key][]int{}
	for i, rivals := range all {
		for _, key := range rivals {
			if groups[key] = append(groups[key], i); len(groups[key]) == 1 {
				r.add(key)
			}
		}
	}
	var owners, rest []job.Key
	taken := make([]bool, len(all))
	for _, key := range *r {
		switch {
		case groups[key] == nil:
		case slices.ContainsFunc(groups[key], func(i int) bool { return taken[i] }):
			rest = append(rest, key)
		default:
			owners = append(owners, key)
			for _, i := range groups[key] {
				taken[i] = true
			}
		}
	}
	*r = slices.Concat(rest, owners)
	rand.New(rand.NewPCG(slice, 0)).Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	return append(owners, rest...)
}

// add puts a job at the end, unless it is there already.
func (r *rotation) add(key job.Key) {
	if !slices.Contains(*r, key) {
		*r = append(*r, key)
	}
}

// served moves a job that has had a slice behind its rivals.
func (r *rotation) served(key job.Key, rivals Rivals) {
	for _, rival := range rivals {
		r.add(rival)
	}
	*r = append(slices.DeleteFunc(*r, func(other job.Key) bool { return other == key }), key)
}
