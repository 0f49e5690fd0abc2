package arbiter

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
)

// forgetAfter is when a leader takes a host that has not repeated its report for gone.
const forgetAfter = 3 * reportEvery

// leader begins the slices of the hosts that report to it. Any host does so if it is asked.
type leader struct {
	followers []follower
	rotation  rotation
	slice     uint64
	next      time.Time // zero while there is no follower
}

type follower struct {
	node   peer.ID
	rivals []Rivals
	heard  time.Time
}

func (l *leader) takeReport(from peer.ID, rivals []Rivals, now time.Time) {
	l.followers = slices.DeleteFunc(l.followers, func(f follower) bool { return f.node == from })
	if len(rivals) > 0 {
		l.followers = append(l.followers, follower{from, rivals, now})
	}
}

// lead begins the next slice if it is time to.
func (a *Arbiter) lead() {
	l := &a.leader
	l.followers = slices.DeleteFunc(l.followers, func(f follower) bool { return a.now.Sub(f.heard) > forgetAfter })
	if len(l.followers) == 0 {
		l.rotation, l.next = nil, time.Time{}
		return
	}
	if !a.due(l.next) {
		return
	}
	var all []Rivals
	for _, f := range l.followers {
		all = append(all, f.rivals...)
	}
	l.slice, l.next = l.slice+1, a.later(Slice)
	order := l.rotation.next(all, l.slice)
	for _, f := range l.followers {
		here := slices.Concat(f.rivals...)
		a.send(f.node, Message{Slice: l.slice, Order: slices.DeleteFunc(slices.Clone(order), func(key job.Key) bool { return !slices.Contains(here, key) })})
	}
}
