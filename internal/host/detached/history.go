package detached

import (
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/cond"
)

// reconcileEvery is how often a host compares the cluster's history with its records.
const reconcileEvery = 5 * time.Second

// reconcileHistory runs until the host leaves.
func (s *Server) reconcileHistory() {
	for cond.Sleep(s.work.Leaving, reconcileEvery) == nil {
		s.do(func() {
			known := map[string]history.Known{}
			for _, v := range s.table.Views() {
				k := history.Known{Leads: v.Leader == s.self}
				if k.Leads && v.Ended {
					k.End = new(endOf(*v.Record))
				}
				known[v.Job] = k
			}
			s.node.History().Reconcile(known)
		})
	}
}
