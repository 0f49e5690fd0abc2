package sim

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/routing"
)

// outages are the ways in which a driver can be away for a time.
var outages = map[string]func(w *world, n *node, d time.Duration){
	"stopped": (*world).stopFor,
	"links fall silent": func(w *world, n *node, d time.Duration) {
		w.separate(1, true, n)
		w.after(d, w.reunite)
	},
	"links are reset": func(w *world, n *node, d time.Duration) {
		w.separate(1, false, n)
		w.after(d, w.reunite)
	},
	"asleep, and wakes without a network": func(w *world, n *node, d time.Duration) {
		w.stopFor(n, d/2)
		w.separate(1, true, n)
		w.after(d, w.reunite)
	},
}

// withAttachedJob calls disturb at some moment of a job whose driver has no workers and is
// waited for. It returns once the job has finished.
func withAttachedJob(seed uint64, wait time.Duration, disturb func(j *jobLoad, driver *node)) (j *jobLoad, recoveries int, err error) {
	w := newWorld(network{seed: seed, shape: mesh, latency: 10 * time.Millisecond, machines: seed % 2 * 3})
	j = newJobLoad(w)
	w.load, w.harsh, w.healed = j, true, true // so that every node has workers, and no other fault comes
	j.aims, j.tight, j.badDisk, j.taskTime = 0, false, false, 20*time.Millisecond
	j.app = testApp{rows: 3, cols: 4, rounds: 4, steps: 20, cellBytes: 8 << 10}
	j.script = writeScript(w, j.app)
	j.output = reference(j.app, j.script)
	err = w.try(func() {
		for range []int{3, 5, 8, 20}[seed%4] {
			w.addHost()
		}
		n := w.living[0]
		j.jobNodes[n.index].cores, n.workers, n.traits.DriverWait = 0, 0, wait
		w.settle(time.Minute)
		w.await(time.Minute, w.pendingMembership)
		n.do(func() { j.startDriver(n) })
		d := j.driver
		for goal := 100 + w.rng.IntN(500); j.handled < goal; {
			w.pass(time.Millisecond)
		}
		disturb(j, n)
		w.await(progressLimit, j.finish)
		w.await(progressLimit, j.cleanUp)
		recoveries = d.Report().Recoveries
	})
	return j, recoveries, err
}

func TestADriverThatIsAwayCostsNoWork(t *testing.T) {
	t.Parallel()
	for seed := *first; seed < *first+*seeds/200; seed++ {
		calm, _, err := withAttachedJob(seed, driverWait, func(*jobLoad, *node) {})
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for name, outage := range outages {
			j, recoveries, err := withAttachedJob(seed, driverWait, func(j *jobLoad, n *node) { outage(j.world, n, time.Minute) })
			if err != nil || j.troubled || recoveries > 0 || j.handled != calm.handled || !j.reached["driver away"] {
				t.Errorf("seed %d, %s: %d handlers for %d, %d recoveries, somebody has failed: %t, error: %v",
					seed, name, j.handled, calm.handled, recoveries, j.troubled, err)
			}
		}
	}
}

func TestWorkersDropTheJobOnceTheirDriversWaitIsOver(t *testing.T) {
	t.Parallel()
	const wait = 30 * time.Second
	for name, outage := range outages {
		_, recoveries, err := withAttachedJob(*first, wait, func(j *jobLoad, n *node) {
			cells := func() (open int) {
				for _, c := range j.jobNodes {
					open += c.open
				}
				return open
			}
			outage(j.world, n, 3*wait)
			if j.pass(wait - time.Second); cells() < int(j.app.cells()) {
				t.Errorf("%s: only %d cells are kept", name, cells())
			}
			if j.pass(silenceLimit + 5*time.Second); cells() > 0 {
				t.Errorf("%s: %d cells are still kept", name, cells())
			}
		})
		if err != nil || recoveries == 0 {
			t.Errorf("%s: %d recoveries, error: %v", name, recoveries, err)
		}
	}
}

func TestAWorkerThatGoesWhileItsDriverIsAwayCostsARecovery(t *testing.T) {
	t.Parallel()
	for how, remove := range map[string]func(*world, *node){"crashes": (*world).crash, "leaves": (*world).leave} {
		for name, outage := range outages {
			_, recoveries, err := withAttachedJob(*first, driverWait, func(j *jobLoad, n *node) {
				outage(j.world, n, time.Minute)
				j.pass(15 * time.Second)
				victim := pick(j.world, filter(j.living, func(n *node) bool { return j.jobNodes[n.index].open > 0 })...)
				remove(j.world, victim)
				if j.pass(2 * routing.IdleTickInterval); !victim.dead {
					t.Errorf("%s: a worker that %s waits for the driver", name, how)
				}
			})
			if err != nil || recoveries == 0 {
				t.Errorf("%s, and a worker %s: %d recoveries, error: %v", name, how, recoveries, err)
			}
		}
	}
}
