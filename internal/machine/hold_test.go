package machine

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestTasksWaitForACollectionOverTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran atomic.Bool
		withoutTasks(func() {
			go func() {
				AwaitRoom()
				ran.Store(true)
			}()
			if synctest.Wait(); ran.Load() {
				t.Error("a task began during the collection")
			}
		})
		if synctest.Wait(); !ran.Load() {
			t.Error("the task still waits")
		}
		AwaitRoom()
	})
}

func TestTheLimitLeavesGoWhatTheRestOfTheProcessDoesNotTake(t *testing.T) {
	const mib, grant = 1 << 20, 400 << 20
	idle := usage{inGo: 10 * mib, live: 2 * mib, resident: 25 * mib}
	// heap is a process whose resident memory is all Go's, but for its binary and outside.
	heap := func(live, garbage, ballast, outside int64) usage {
		inGo := 8 + live + garbage
		return usage{inGo: (inGo + ballast) * mib, garbage: garbage * mib, ballast: ballast * mib, live: live * mib, resident: (inGo + 15 + outside) * mib}
	}
	untouched := heap(300, 0, 0, 0)
	untouched.resident = idle.resident
	for name, tc := range map[string]struct {
		now  usage
		want int64
	}{
		"cells in the heap":           {heap(300, 50, 0, 0), 410 * mib},
		"cells yet to be touched":     {untouched, 410 * mib},
		"a matrix outside the heap":   {heap(20, 50, 0, 300), 110 * mib},
		"the ballast takes no memory": {heap(300, 50, 60, 0), 470 * mib},
		"room for a little garbage":   {heap(480, 5, 0, 0), (8 + 480 + 15) * mib},
		"far more than was declared":  {heap(1000, 5, 0, 0), noLimit},
	} {
		if got := tc.now.limit(idle, grant); got != tc.want {
			t.Errorf("%s: the limit is %d MiB, want %d", name, got/mib, tc.want/mib)
		}
	}
}
