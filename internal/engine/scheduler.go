package engine

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// scheduler has the cells of one job on one node, their mailboxes, and the
// order in which they run. It does not lock, wait or send.
type scheduler struct {
	residents map[vnode.ID]*resident
	ready     readyCells
	busy      int // residents that are running or frozen
	arrivals  uint64
	queued    int64
	// cellBytes and mailBytes are the memory in use.
	cellBytes, mailBytes int64
	// err is the first failure of a cell's Priority.
	err error
}

const notReady = -1

// place is where a resident stands with the scheduler.
type place struct {
	waiting []*lane // those with a letter at their head
	// running and frozen keep it from being scheduled. A frozen cell is moving.
	running, frozen bool
	// If it is ready, index is its place in the heap, and best and rank give
	// its most urgent letter.
	index int
	best  *lane
	rank  int
}

func (s *scheduler) add(r *resident) {
	s.residents[r.id] = r
	s.cellBytes += r.cost.Bytes
}

// idle reports whether nothing runs, can run or is on its way out.
func (s *scheduler) idle() bool { return s.busy == 0 && len(s.ready) == 0 }

// post puts a letter into its cell's mailbox, if the cell is here.
func (s *scheduler) post(p *parcel, t target) bool {
	r := s.residents[t.to]
	if r == nil {
		return false
	}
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
	if ln.add(letter{p, t, s.arrivals}); wasEmpty && len(ln.queue) > 0 {
		r.waiting = append(r.waiting, ln)
		s.consider(r, ln)
	}
	return true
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
	if r.running || r.frozen {
		return
	}
	rank, err := r.priority(ln.queue[0])
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return
	}
	switch {
	case rank == cell.Later:
	case r.index == notReady:
		r.best, r.rank = ln, rank
		heap.Push(&s.ready, r)
	case before(rank, ln, r.rank, r.best):
		r.best, r.rank = ln, rank
		heap.Fix(&s.ready, r.index)
	}
}

func (s *scheduler) reconsider(r *resident) {
	for _, ln := range r.waiting {
		s.consider(r, ln)
	}
}

// start takes the most urgent letter, and marks its cell as running.
func (s *scheduler) start() (*resident, letter) {
	r := s.ready[0]
	heap.Pop(&s.ready)
	l := r.best.pop()
	if len(r.best.queue) == 0 {
		r.waiting = slices.DeleteFunc(r.waiting, func(ln *lane) bool { return ln == r.best })
	}
	s.unqueue(l)
	r.running = true
	s.busy++
	return r, l
}

func (s *scheduler) finish(r *resident, cost cell.Cost) {
	s.cellBytes += cost.Bytes - r.cost.Bytes
	r.cost, r.running = cost, false
	r.tasks++
	s.busy--
	s.reconsider(r)
}

// freeze starts no more handlers of the cell. One may still be running.
func (s *scheduler) freeze(r *resident) {
	if r.index != notReady {
		heap.Remove(&s.ready, r.index)
	}
	r.frozen = true
	s.busy++
}

func (s *scheduler) thaw(r *resident) {
	r.frozen = false
	s.busy--
	s.reconsider(r)
}

// remove takes a frozen cell away, and returns the letters that it leaves.
func (s *scheduler) remove(r *resident) (letters []letter) {
	for _, ln := range r.lanes {
		letters = append(letters, ln.queue...)
		for _, l := range ln.early {
			letters = append(letters, l)
		}
	}
	for _, l := range letters {
		s.unqueue(l)
	}
	delete(s.residents, r.id)
	s.cellBytes -= r.cost.Bytes
	s.busy--
	return letters
}

func before(rankA int, a *lane, rankB int, b *lane) bool {
	if rankA != rankB {
		return rankA < rankB
	}
	return a.queue[0].arrival < b.queue[0].arrival
}

// readyCells is a [heap.Interface] of the cells that have a letter to handle.
type readyCells []*resident

func (h readyCells) Len() int { return len(h) }

func (h readyCells) Less(i, j int) bool { return before(h[i].rank, h[i].best, h[j].rank, h[j].best) }

func (h readyCells) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *readyCells) Push(x any) {
	r := x.(*resident) //nolint:forcetypeassert,errcheck // only consider pushes
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *readyCells) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	r.index = notReady
	return r
}
