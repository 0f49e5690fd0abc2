package cellexec

import (
	"cmp"
	"container/heap"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// scheduler has the cells of one job on one node, their mailboxes, and the
// order in which they run. It does not lock, wait or send.
type scheduler struct {
	residents map[vnode.ID]*resident
	ready     ranking[*resident]
	holds     int // on all residents
	arrivals  uint64
	queued    int64
	// cellBytes and mailBytes are the memory in use.
	cellBytes, mailBytes int64
	// rankErr is the first failure of a cell's Priority.
	rankErr error
}

// place is where a resident stands with the scheduler.
type place struct {
	waiting ranking[*lane] // those with a letter at their head
	// holds counts the reasons not to schedule it: its handler runs, or it is
	// being loaded, saved or moved.
	holds int
	// If it is ready, it has a slot, and best and rank give its most urgent letter.
	slot
	best *lane
	rank int
}

func (s *scheduler) add(r *resident) {
	s.residents[r.id] = r
	s.cellBytes += r.cost.Bytes
}

// idle reports whether no cell can run, or is held.
func (s *scheduler) idle() bool { return s.holds == 0 && len(s.ready) == 0 }

// post puts a letter into a cell's mailbox.
func (s *scheduler) post(r *resident, p *parcel, t target) letter {
	ln := r.lanes[p.from]
	if ln == nil {
		ln = &lane{}
		r.lanes[p.from] = ln
	}
	s.arrivals++
	s.queued++
	s.mailBytes += letterSize
	if p.refs++; p.refs == 1 {
		s.mailBytes += int64(len(p.data))
	}
	wasEmpty := len(ln.queue) == 0
	l := letter{p, t, s.arrivals}
	if ln.add(l); wasEmpty && len(ln.queue) > 0 {
		heap.Push(&r.waiting, ln)
		s.consider(r, ln)
	}
	return l
}

func (s *scheduler) unqueue(l letter) {
	s.queued--
	s.mailBytes -= letterSize
	if l.refs--; l.refs == 0 {
		s.mailBytes -= int64(len(l.data))
	}
}

// consider makes the head of ln the cell's next letter, if it is the most urgent.
func (s *scheduler) consider(r *resident, ln *lane) {
	if r.holds > 0 {
		return
	}
	rank, err := r.priority(ln.queue[0])
	if err != nil {
		s.rankErr = cmp.Or(s.rankErr, err)
		return
	}
	switch {
	case rank == cell.Later:
	case r.index == unranked:
		r.best, r.rank = ln, rank
		heap.Push(&s.ready, r)
	case !r.outranks(rank, ln):
		r.best, r.rank = ln, rank
		heap.Fix(&s.ready, r.index)
	}
}

func (s *scheduler) reconsider(r *resident) {
	lanes := r.waiting
	// Without priorities the oldest letter wins, however many senders wait.
	if _, chooses := r.cell.(cell.Prioritizer); !chooses {
		lanes = lanes[:min(len(lanes), 1)]
	}
	for _, ln := range lanes {
		s.consider(r, ln)
	}
}

// start takes the most urgent letter, and holds its cell until finish.
func (s *scheduler) start() (*resident, letter) {
	r := s.ready[0]
	s.hold(r)
	l := r.best.pop()
	if len(r.best.queue) == 0 {
		heap.Remove(&r.waiting, r.best.index)
	} else {
		heap.Fix(&r.waiting, r.best.index)
	}
	s.unqueue(l)
	return r, l
}

func (s *scheduler) finish(r *resident, cost cell.Cost) {
	s.cellBytes += cost.Bytes - r.cost.Bytes
	r.cost = cost
	r.tasks++
	s.release(r)
}

// hold starts no more handlers of the cell. One may still be running.
func (s *scheduler) hold(r *resident) {
	if r.index != unranked {
		heap.Remove(&s.ready, r.index)
	}
	r.holds++
	s.holds++
}

func (s *scheduler) release(r *resident) {
	r.holds--
	s.holds--
	s.reconsider(r)
}

// remove takes a held cell away, and returns the letters that it leaves.
func (s *scheduler) remove(r *resident) []letter {
	letters := r.mail()
	for _, l := range letters {
		s.unqueue(l)
	}
	delete(s.residents, r.id)
	s.cellBytes -= r.cost.Bytes
	s.holds -= r.holds
	return letters
}

// Before orders the cells that are ready.
func (r *resident) Before(other *resident) bool { return r.outranks(other.rank, other.best) }

// outranks reports whether the cell's next letter goes before the first of ln.
func (r *resident) outranks(rank int, ln *lane) bool {
	return r.rank < rank || r.rank == rank && r.best.Before(ln)
}
