package taskexec

import (
	"testing"

	"github.com/phx-grid/phx/routing/peer"
)

// A new driver finds in the journal the result that halts the job. Task 1 has come back,
// and task 2 still runs from the earlier driver.
func TestAStopAfterATakeoverLetsTheRunningTasksFinish(t *testing.T) {
	worker := peer.ID{1}
	d := NewDriver(DriverConfig{Invitation: Invitation{Detached: true}, WaitForRoom: true, Clock: stillHost{}, Send: func(_ peer.ID, o Order) {
		if len(o.Tasks) > 0 {
			t.Errorf("%v are given out after the stop", o.Tasks)
		}
	}})
	d.Replay(Result{Seq: 0, Failed: true})
	d.Stop()
	d.Consumed(1, 0)
	d.Resume(nil)
	d.Join(worker, "a", true)
	if d.Step(); d.Finished() {
		t.Fatal("the job has ended before its worker was heard")
	}
	d.Receive(worker, Report{Session: 1, Slots: 4, Started: []int64{2}})
	for range 5 {
		d.Step()
		d.Submit(nil)
	}
	d.Receive(worker, Report{Session: 1, Results: []Result{{Seq: 2}}})
	results := d.Take()
	d.Saved(results)
	d.Consumed(len(results), 0)
	if d.Step(); len(results) != 1 || results[0].Seq != 2 || !d.Finished() {
		t.Errorf("got %v, and Finished is %v", results, d.Finished())
	}
}
