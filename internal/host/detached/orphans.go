package detached

import (
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// orphansEvery is how often a host looks for tasks whose job has ended.
const orphansEvery = time.Second

// endOrphans kills the tasks of sweeps that have ended between two drivers, as by a cancel.
// No driver tells their workers of that. It runs until the server closes, since a leave waits for tasks.
func (s *Server) endOrphans() {
	for cond.Sleep(s.work.Life, orphansEvery) == nil {
		s.node.Tasks().EndOrphans(func(job string) (ended bool) {
			s.do(func() { ended = s.table.View(job).Ended })
			return ended
		})
	}
}
