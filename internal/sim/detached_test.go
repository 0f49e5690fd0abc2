package sim

import (
	"io"
	"os"
	"testing"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/routing/rpc"
)

func detachedScenario(seed uint64, trace io.Writer) *world {
	return drawScenario(seed, trace, newDetachedLoad)
}

// In this seed a host is told to drop its copy while it fetches a newer one, and then leaves.
func TestACopyOnDiskStaysWholeDuringAFetch(t *testing.T) {
	if err := detachedScenario(2601, nil).play(); err != nil {
		t.Error(err)
	}
}

func TestDetachedSeeds(t *testing.T) {
	t.Parallel()
	playSeeds(t, *seeds/2, detachedScenario,
		"job taken over", "job handed over", "driver fenced", "job taken back by a driver that is further", "two results met",
		"job found on a disk", "host that cannot drive", "result fetched", "detached job canceled")
}

// playSeeds plays so many of a scenario's seeds, or with -steps one. A full run must reach each of the situations.
func playSeeds(t *testing.T, count uint64, scenario func(uint64, io.Writer) *world, situations ...string) {
	t.Helper()
	var trace io.Writer
	full := *seeds >= defaultSeeds && !*steps
	if *steps {
		trace, count = os.Stdout, 1
	}
	reached := map[string]int{}
	for seed := *first; seed < *first+count; seed++ {
		w := scenario(seed, trace)
		if err := w.play(); err != nil {
			t.Errorf("%v\nreplay: go test ./internal/sim -run %s -steps -seed %d", err, t.Name(), seed)
		}
		for situation := range w.reached {
			reached[situation]++
		}
	}
	t.Log(reached)
	for _, situation := range situations {
		if reached[situation] == 0 && full {
			t.Errorf("no seed reached: %s", situation)
		}
	}
}

// rewrite changes every message between the hosts.
func rewrite(change func(m *replica.Message, receiver record.Version)) func(*world) {
	return func(w *world) {
		d := w.load.(*detachedLoad)
		w.load = saboteur{workload: d, onReceive: func(n, from *node, head, body []byte) {
			var m replica.Message
			if err := rpc.Unmarshal(body, &m); err != nil {
				panic(err)
			}
			change(&m, d.hosts[n.index].disk.records[m.Job].Version())
			d.receive(n, from, head, rpc.Marshal(m))
		}}
	}
}

func TestSabotageOfATakeoverIsCaught(t *testing.T) {
	testSabotage(t, detachedScenario, 0, []sabotage{
		{"keep a fenced process running", oneDriver, "has heard of epoch", func(w *world) { w.load.(*detachedLoad).ignoresStop = true }},
		{"hide later terms from a leader", progress, "drivers", rewrite(func(m *replica.Message, own record.Version) {
			if m.State.Version.After(own) && own.Term.Leader != m.State.Version.Term.Leader && m.State.Leads && !own.IsZero() {
				*m = replica.Message{Job: m.Job}
			}
		})},
	})
}
