package phoenix

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/phx-grid/phx/discovery"
)

// State is where a member stands with the cluster.
type State string

// The states of a member. Left is final. One that has Failed may have been only
// cut off, and then comes back.
const (
	Alive   State = "alive"
	Leaving State = "leaving" // it is handing its work over
	Suspect State = "suspect" // it is out of reach, and may yet answer
	Left    State = "left"    // it said goodbye
	Failed  State = "failed"  // it vanished
)

// Member is a node of the cluster, as this node sees it.
type Member struct {
	// ID is unique to one start of one node. Names may repeat.
	ID   string
	Name string
	// Addrs are the host:ports that it advertises.
	Addrs []string
	// Workers is 0 for a node that takes no cells.
	Workers int
	Labels  map[string]string
	State   State
}

func publicMember(m discovery.Member) Member {
	return Member{
		ID: m.ID.String(), Name: m.Name, Addrs: slices.Clone(m.Addrs),
		Workers: m.Workers, Labels: maps.Clone(m.Labels), State: State(m.State.String()),
	}
}

// Members returns the present members, this node included. The processes of a job
// under [Main] see only each other, and nobody else sees them.
func (n *Node) Members() []Member {
	var members []Member
	for _, m := range n.inner().Members() {
		members = append(members, publicMember(m))
	}
	return members
}

// Watch yields each present member, and then each member that joins or
// changes state, until ctx ends or the node is closed.
//
// A slow loop never holds the node up. It is given only the latest state of a
// member, and nothing of one that came and went in the meantime.
func (n *Node) Watch(ctx context.Context) iter.Seq[Member] {
	return func(yield func(Member) bool) {
		for m := range n.inner().Watch(ctx) {
			if !yield(publicMember(m)) {
				return
			}
		}
	}
}
