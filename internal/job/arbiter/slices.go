package arbiter

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// Slice is how long a job's turn lasts.
	Slice = 100 * time.Millisecond
	// leaderWait is how much longer a host waits for the leader's word, before it begins
	// the next slice by itself.
	leaderWait = Slice / 2
	// rivalry is how long a job stays in the rotation after it has last competed. A
	// job that waits for its peers wants no core for a while.
	rivalry = 5 * Slice
	// reportEvery is how often a host repeats its rivals, as a message may be lost.
	reportEvery = time.Second
)

// Message goes between the arbiters of two hosts.
type Message struct {
	// Slice is the number of one that begins now, with its jobs in Order. If it is 0,
	// the message is for the leader, and has all of the sender's Rivals.
	Slice  uint64    `json:",omitempty"`
	Order  []job.Key `json:",omitempty"`
	Rivals []Rivals  `json:",omitempty"`
}

// timeSlices is a host's part in the common slices. It has no timer and sends nothing
// unless jobs compete.
type timeSlices struct {
	leader peer.ID
	rivals []Rivals
	// reported is what the leader was last told.
	reported   []Rivals
	nextReport time.Time

	// These are of the current slice. no is the leader's number, or goes on from that.
	order     []job.Key
	no, heard uint64
	ends      time.Time
	// rotation is for the slices that the host begins by itself.
	rotation rotation
}

// SetLeader names the host that leads the slices. While hosts disagree on that, their slices differ.
func (a *Arbiter) SetLeader(node peer.ID) {
	if s := &a.slices; node != s.leader {
		a.advance()
		a.report(nil)
		s.leader, s.heard = node, 0
		a.step()
	}
}

// Receive takes a message from another host.
func (a *Arbiter) Receive(from peer.ID, m Message) {
	a.advance()
	a.receive(from, m)
	a.step()
}

func (a *Arbiter) receive(from peer.ID, m Message) {
	switch s := &a.slices; {
	case m.Slice == 0:
		a.leader.takeReport(from, m.Rivals, a.now)
	case from == s.leader && m.Slice > s.heard && len(s.reported) > 0:
		s.no, s.heard = m.Slice, m.Slice
		a.beginSlice(m.Order, Slice+leaderWait)
	}
}

func (a *Arbiter) send(to peer.ID, m Message) {
	if to == a.cfg.Node {
		a.receive(to, m)
	} else {
		a.cfg.Send(to, m)
	}
}

// followSlices tells the leader which jobs compete here, and goes on alone if it is silent.
func (a *Arbiter) followSlices() {
	s := &a.slices
	var gangs []Rivals
	s.rivals, gangs = a.findRivals()
	if !slices.EqualFunc(gangs, s.reported, slices.Equal) || len(gangs) > 0 && a.due(s.nextReport) {
		a.report(gangs)
	}
	switch {
	case len(s.rivals) == 0:
		s.order, s.rotation, s.ends = nil, nil, time.Time{}
	case s.ends.IsZero(): // the first slice is for whoever has the cores
		s.ends = a.later(Slice + leaderWait)
	case a.due(s.ends):
		s.no++
		a.beginSlice(s.rotation.next(s.rivals, s.no), Slice)
	}
}

func (a *Arbiter) report(gangs []Rivals) {
	if s := &a.slices; len(gangs)+len(s.reported) > 0 {
		s.reported, s.nextReport = gangs, a.later(reportEvery)
		a.send(s.leader, Message{Rivals: gangs})
	}
}

// findRivals returns the jobs that compete here, and the groups of them in which any asks
// for common slices.
func (a *Arbiter) findRivals() (all, gangs []Rivals) {
	byPriority := map[int][]*account{}
	for _, c := range a.accounts {
		byPriority[c.terms.Priority] = append(byPriority[c.terms.Priority], c)
	}
	wanted := 0
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(byPriority))) {
		equals, busy := byPriority[priority], 0
		for _, c := range equals {
			wanted, busy = wanted+c.want(), busy+min(c.want(), 1)
		}
		var rivals Rivals
		gang := false
		for _, c := range equals {
			if busy > 1 && wanted > a.cfg.Cores && c.want() > 0 {
				c.rivalUntil = a.now.Add(rivalry)
			}
			if a.now.Before(c.rivalUntil) && !c.terms.Paused {
				rivals, gang = append(rivals, c.job), gang || !c.terms.NoGang
			} else {
				c.debt, c.forfeits = 0, false
			}
		}
		if len(rivals) > 1 {
			if all = append(all, rivals); gang {
				gangs = append(gangs, rivals)
			}
		}
	}
	return all, gangs
}

// beginSlice begins a slice that lasts at most so long.
func (a *Arbiter) beginSlice(order []job.Key, limit time.Duration) {
	s := &a.slices
	var owners []job.Key
	for _, rivals := range s.rivals {
		a.cancelMutualDebt(rivals)
		if i := slices.IndexFunc(order, func(key job.Key) bool { return slices.Contains(rivals, key) }); i >= 0 {
			owners = append(owners, order[i])
			s.rotation.served(order[i], rivals)
		}
	}
	s.order, s.ends = order, a.later(limit)
	for _, c := range a.accounts {
		worth := Slice * time.Duration(max(c.want(), 1))
		if c.forfeits = c.debt >= worth && slices.Contains(owners, c.job); c.forfeits {
			c.debt -= worth
		}
	}
}

// cancelMutualDebt forgets the debt that all the rivals have, as they have taken as much from each other.
func (a *Arbiter) cancelMutualDebt(rivals Rivals) {
	debtors := slices.DeleteFunc(slices.Clone(a.accounts), func(c *account) bool { return !slices.Contains(rivals, c.job) })
	least := time.Duration(math.MaxInt64)
	for _, c := range debtors {
		least = min(least, c.debt)
	}
	for _, c := range debtors {
		c.debt -= least
	}
}
