package taskexec

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// stillHost has a clock that stands still, and tasks that never end. The simulator tests the rest.
type stillHost struct{}

func (stillHost) Now() time.Time        { return time.Unix(1e9, 0) }
func (stillHost) WakeAt(time.Time)      {}
func (stillHost) Send(peer.ID, Report)  {}
func (stillHost) Open(Invitation) error { return nil }
func (stillHost) Start(Task, peer.ID)   {}
func (stillHost) Kill()                 {}

// FuzzReports checks that no reports make a driver give a task's result twice.
func FuzzReports(f *testing.F) {
	f.Add(rpc.Marshal([]Report{{Session: 1, Slots: 2, Started: []int64{0, 7}}, {Session: 1, Results: []Result{{Seq: 0}, {Seq: 0}, {Seq: 7}}, Returned: []int64{1}}}))
	f.Add(rpc.Marshal([]Report{{Session: 1, Slots: 1, Results: []Result{{Seq: 3}}, Quit: true}, {Session: 2, Slots: 1, Results: []Result{{Seq: 3}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var reports []Report
		if rpc.Unmarshal(data, &reports) != nil {
			return
		}
		d := NewDriver(DriverConfig{Clock: stillHost{}, Send: func(peer.ID, Order) {}})
		d.Join(peer.ID{1}, "a", true)
		seen := map[int64]bool{}
		for _, r := range reports {
			d.Submit(nil)
			d.Submit(nil)
			d.Receive(peer.ID{1}, r)
			d.Step()
			for _, result := range d.Take() {
				if seen[result.Seq] || result.Seq < 0 || result.Seq >= d.next {
					t.Fatalf("a result of task %d, after %v", result.Seq, seen)
				}
				seen[result.Seq] = true
			}
		}
		d.Lost(peer.ID{1}, true)
		d.Inspect(0)
		d.Close(false)
	})
}

// FuzzOrders checks that no orders make a worker run more tasks than it has cores.
func FuzzOrders(f *testing.F) {
	f.Add(rpc.Marshal([]Order{{Session: 1, Invite: &Invitation{}}, {Session: 1, Tasks: []Task{{Seq: 0}, {Seq: 1}, {Seq: 2}}}, {Session: 1, Recall: true, Saved: []int64{5}}}))
	f.Add(rpc.Marshal([]Order{{Session: 1, Invite: &Invitation{Observer: true}}, {Session: 1, Tasks: []Task{{}}}, {Session: 1, End: true}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var orders []Order
		if rpc.Unmarshal(data, &orders) != nil {
			return
		}
		lease := arbiter.NewLease(1, stillHost{}, func(arbiter.CoreClaim) {})
		lease.Receive(arbiter.CoreGrant{No: 1, Cores: 2})
		w := NewWorker(WorkerConfig{Host: stillHost{}, Cores: 2, Lease: lease, Memory: job.NewBudget(100)})
		for i := 0; i < len(orders) && !w.Ended(); i++ {
			w.Receive(peer.ID{1}, orders[i])
			if w.Step(); len(w.Running()) > 2 {
				t.Fatalf("it runs %v", w.Running())
			}
		}
	})
}
