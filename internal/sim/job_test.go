package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
)

// workLostToWaves runs a job on six workers, and again and again kills four of them at
// once. It returns the age of the oldest state that a recovery went back to.
func workLostToWaves(t *testing.T, seed uint64, interval time.Duration, diskBudget int64) (most time.Duration) {
	t.Helper()
	w := newWorld(network{seed: seed, shape: mesh, latency: 5 * time.Millisecond})
	j := newJobLoad(w)
	w.load, w.harsh = j, false // no faults but the waves
	j.aims, j.tight, j.badDisk, j.durable, j.diskBudget, j.taskTime = 0, false, false, seed%2 == 0, diskBudget, 20*time.Millisecond
	j.app = testApp{rows: 3, cols: 4, rounds: 1, steps: 400, cellBytes: 8 << 10, padding: 4 << 10}
	j.options, j.script = cell.Options{CheckpointEvery: interval}, writeScript(w, j.app)
	j.output = reference(j.app, j.script)
	w.healed = true // so that every node has workers

	// leftAt has the time at which the job's progress first went beyond each amount of work.
	leftAt := map[int]time.Duration{}
	done := func() int { return int(j.driver.Progress().Done) }
	err := w.try(func() {
		for range 7 {
			w.addHost()
		}
		w.settle(time.Minute)
		driverNode := w.living[0]
		j.jobNodes[driverNode.index].cores = 0
		driverNode.do(func() { j.startDriver(driverNode) })
		for range 3 {
			clear(leftAt)
			for from, end := 0, w.now+6*interval+w.upTo(interval); w.now < end; w.pass(10 * time.Millisecond) {
				for ; from < done(); from++ {
					leftAt[from] = w.now
				}
			}
			killedAt, recoveries := w.now, j.driver.Progress().Recoveries
			workers := slices.Clone(without(w.living, driverNode))
			w.rng.Shuffle(len(workers), func(a, b int) { workers[a], workers[b] = workers[b], workers[a] })
			for _, n := range workers[:4] {
				n.end(w.oneIn(2))
			}
			for p := j.driver.Progress(); p.Recoveries == recoveries || p.Waiting != ""; p = j.driver.Progress() {
				if w.pass(10 * time.Millisecond); w.now > killedAt+progressLimit {
					w.violate(progress, "the job waits for %q", p.Waiting)
				}
			}
			if at, wentBack := leftAt[done()]; wentBack {
				most = max(most, killedAt-at)
			}
			for range 4 {
				w.addHost()
			}
		}
		w.await(progressLimit, j.finish)
		w.await(progressLimit, j.cleanUp)
	})
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return most
}

func TestKillingFourOfSixWorkersCostsAtMostThreeIntervals(t *testing.T) {
	const interval = time.Second
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			lost := workLostToWaves(t, *first+seed, interval, 1<<30)
			if t.Logf("%v of work was lost", lost); lost > 3*interval {
				t.Fail()
			}
		})
	}
	if lost := workLostToWaves(t, *first|1, interval, 0); lost <= 3*interval {
		t.Errorf("without the disk only %v was lost, so the waves prove too little", lost)
	}
}

// timeOfFlood returns how long one core takes for a job whose mailboxes are full.
func timeOfFlood(t *testing.T, seed uint64, interval time.Duration) time.Duration {
	t.Helper()
	w := newWorld(network{seed: seed, shape: mesh, latency: time.Millisecond})
	j := newJobLoad(w)
	w.load, w.harsh, w.healed = j, false, true
	j.aims, j.tight, j.badDisk, j.durable, j.taskTime = 0, false, false, false, 50*time.Millisecond
	j.app = testApp{rows: 2, cols: 3, rounds: 6, steps: 1, cellBytes: 8 << 10, floods: true}
	j.options, j.script = cell.Options{CheckpointEvery: interval}, writeScript(w, j.app)
	j.output = reference(j.app, j.script)
	err := w.try(func() {
		w.addHost()
		n := w.living[0]
		j.jobNodes[n.index].cores = 1
		n.do(func() { j.startDriver(n) })
		w.await(progressLimit, j.finish)
	})
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return w.now
}

func TestCellsRunWhileTheirMessagesAreSaved(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		plain, saving := timeOfFlood(t, *first+seed, cell.Never), timeOfFlood(t, *first+seed, time.Millisecond)
		if t.Logf("%v, and %v with one checkpoint after another", plain, saving); saving > 2*plain {
			t.Fail()
		}
	}
}
