package detached

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
)

func TestTheHistoryHasALostJobAsFailedUntilItsRecordIsFound(t *testing.T) {
	cache := t.TempDir()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		n, err := node.New(node.Config{Name: "a", Token: clustertest.Token, Role: discovery.Host, Network: c.Host("a")})
		if err != nil {
			t.Fatal(err)
		}
		defer n.Close()
		s := Serve(n, Config{Cache: cache})
		n.Attach(s)
		if err := n.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		becomes := func(state string) {
			t.Helper()
			clustertest.Eventually(t, "the job to have "+state, func() bool {
				page, err := n.History().Read(t.Context(), history.Query{})
				jobs := history.Jobs(new(history.Reader).Add(time.Now(), page))
				return err == nil && len(jobs) == 1 && jobs[0].State() == state
			})
		}

		r := record.Record{Job: "lu-3qvdpk", Term: record.Term{Epoch: 1}, Revision: 2, Outcome: &record.Outcome{Ended: time.Now()}}
		n.History().Record(historyOf(r).Started())
		becomes("failed")
		if err := s.adopt(r); err != nil {
			t.Fatal(err)
		}
		becomes("succeeded")
	})
}
