package sim

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
)

func TestHistorySeeds(t *testing.T) {
	t.Parallel()
	var trace io.Writer
	count := *seeds / 4
	if *steps {
		trace, count = os.Stdout, 1
	}
	reached := map[string]bool{}
	for seed := *first; seed < *first+count; seed++ {
		w := drawScenario(seed, trace, func(w *world) workload {
			h := newHistoryLoad(w)
			h.guestOneIn, h.skew = pick(w, 0, 3), pick(w, 0, 30*time.Second, 1000*time.Hour)
			return h
		})
		if err := w.play(); err != nil {
			t.Errorf("%v\nreplay: go test ./internal/sim -run TestHistorySeeds -steps -seed %d", err, seed)
		}
		for situation := range w.reached {
			reached[situation] = true
		}
	}
	for _, situation := range []string{"node that returned", "job that ended with its driver"} {
		if !reached[situation] && count >= defaultSeeds/4 {
			t.Errorf("no seed reached: %s", situation)
		}
	}
}

// withHistory runs f once so many hosts have joined, and then checks the history.
func withHistory(t *testing.T, hosts int, f func(h *historyLoad)) {
	t.Helper()
	w := newWorld(network{seed: *first + 1, shape: mesh, latency: 5 * time.Millisecond})
	h := newHistoryLoad(w)
	w.load, w.harsh = h, true
	if err := w.try(func() {
		for range hosts {
			w.addHost()
			w.pass(time.Second / time.Duration(hosts))
		}
		w.await(progressLimit, w.pendingMembership)
		w.pass(10 * time.Second)
		f(h)
		h.rest()
	}); err != nil {
		t.Fatal(err)
	}
}

// troubles returns the events of a node's copy that are about failures.
func (h *historyLoad) troubles(n *node) (lines []string) {
	for _, e := range h.keepers[n].Events() {
		if e.Kind == history.Failed || e.Kind == history.Returned || e.Kind == history.JobFailed {
			lines = append(lines, fmt.Sprint(e.Name, " ", e.Kind))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestHistoryOfAPartitionBlamesTheSmallerSide(t *testing.T) {
	t.Parallel()
	for victim := range 5 { // one of them is the root
		withHistory(t, 5, func(h *historyLoad) {
			alone, other := h.nodes[victim], h.nodes[(victim+1)%5]
			h.startJob(other, false)
			job := h.startJob(alone, false)
			h.pass(time.Second)
			h.separate(1, true, alone)
			h.pass(30 * time.Second)
			if got, want := h.troubles(other), []string{alone.String() + " failed", alone.String() + " job_failed"}; !slices.Equal(got, want) {
				t.Errorf("the larger side has %q, want %q", got, want)
			}
			if got := h.troubles(alone); len(got) != 5 {
				t.Errorf("%v has %q of four nodes and a job", alone, got)
			}
			h.endJob(job)
			h.reunite()
			h.rest()
			if got, want := h.troubles(other), []string{alone.String() + " failed", alone.String() + " returned"}; !slices.Equal(got, want) {
				t.Errorf("after the merge it has %q, want %q", got, want)
			}
		})
	}
}

func TestHistoryOutlastsAllItsHosts(t *testing.T) {
	t.Parallel()
	withHistory(t, 4, func(h *historyLoad) {
		old := h.living
		h.endJob(h.startJob(old[0], false))
		var want []string
		for i, n := range old {
			h.addHost()
			if h.pass(2 * time.Second); i%2 == 0 {
				h.leave(n, time.Second)
			} else {
				n.kill(false)
				want = append(want, n.String()+" failed")
			}
			h.pass(10 * time.Second)
		}
		events := h.keepers[h.living[0]].Events()
		if got := h.troubles(h.living[0]); !slices.Equal(got, want) || len(events) != 8+4+2 {
			t.Errorf("the failures are %q, want %q, in %v", got, want, events)
		}
	})
}

func TestHistoryCostsLittle(t *testing.T) {
	t.Parallel()
	hosts := cmp.Or(*nodesFlag, 40)
	withHistory(t, hosts, func(h *historyLoad) {
		messages, bytes := h.messages/hosts, h.bytes/hosts
		h.messages, h.bytes = 0, 0
		h.pass(time.Minute)
		t.Logf("each of %d hosts sends %d messages and %d bytes while they join, and then %d and %d a minute", hosts, messages, bytes, h.messages/hosts, h.bytes/hosts)
		if messages > 100 || bytes > 300*hosts || h.messages/hosts > 4 {
			t.Error("that is too much")
		}
	})
}
