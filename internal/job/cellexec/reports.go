package cellexec

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// reportEvery is how often a worker that has news tells the driver.
const reportEvery = 100 * time.Millisecond

// reporting is what a worker has to tell the driver.
type reporting struct {
	standing
	gave   []gift
	saved  []cellCost
	costly map[vnode.ID]bool // whose cost has changed
	// poll is the wave that waits for us to be idle.
	poll uint64

	// A report goes when it is urgent, or else when it is due and has news.
	greeted, urgent bool
	reportDue       time.Time
	told            standing
}

// noteTask counts a handler that has run.
func (s *shift) noteTask(r *resident, l letter, cost cell.Cost) {
	s.Handled++
	if busy := s.demand.take(s.worker.env.Now()); cost.Work < r.cost.Work {
		s.Work, s.Busy = s.Work+r.cost.Work-cost.Work, s.Busy+busy
	}
	if cost != r.cost {
		s.costly[r.id] = true
	}
	if l.from == cell.Driver {
		s.InputDone += inputCost(l.data)
		s.urgent = s.urgent || s.InputDone-s.told.InputDone >= s.worker.layout.inputCredit/16
	}
}

func inputCost(data []byte) int64 { return int64(len(data)) + letterSize }

func (s *shift) report() {
	w := s.worker
	if s.poll > s.Wave && s.idle() {
		s.Wave, s.urgent = s.poll, true
	}
	if !s.urgent && !w.env.Passed(s.reportDue) {
		return
	}
	s.reportDue = w.env.Now().Add(reportEvery)
	w.env.WakeBy(s.reportDue)

	s.Zone, s.Workers, s.Leaving, s.Patience, s.Queued = w.cfg.Zone, w.cfg.Workers, w.leaving, w.patience, s.queued
	s.Memory, s.Capacity, s.Reserved, s.Spare = w.cfg.Memory.Total(), w.memory.Capacity(), s.reserved, w.cfg.Memory.Spare()
	if !s.urgent && s.standing == s.told && len(s.costly) == 0 {
		return
	}
	r := report{standing: s.standing, Shares: w.shares.holdings(), Gave: s.gave, Saved: s.saved}
	for _, id := range slices.Sorted(maps.Keys(s.costly)) {
		r.Costs = append(r.Costs, s.residents[id].costNews())
	}
	w.tell(job.KindReport, encode(r))
	s.told, s.greeted, s.urgent = s.standing, true, false
	s.gave, s.saved = nil, nil
	if len(s.costly) > 0 {
		s.costly = map[vnode.ID]bool{} // a cleared one would stay as slow to walk
	}
}
