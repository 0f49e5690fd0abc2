package machine

import (
	"crypto/rand"
	"runtime"
	"testing"
)

func TestNodesUnderOneLimitDivideIt(t *testing.T) {
	group := rand.Text()
	shared := []limit{{bytes: 100 * gib}, {bytes: 15 * gib, group: group}, {bytes: 20 * gib, group: group}}
	first := claimShare(shared, 0)
	defer first.Close()
	has := func(want int64) {
		t.Helper()
		if got := 12*gib - first.Withheld(); got != want {
			t.Errorf("the first node has %d bytes, want %d", got, want)
		}
	}
	defer claimShare([]limit{{bytes: gib, group: rand.Text()}}, 0).Close()
	has(12 * gib)
	second := claimShare(shared, 0)
	has(6 * gib)
	fixed := claimShare(shared, 4*gib)
	has(4 * gib)
	second.Close()
	has(8 * gib)
	fixed.Close()
	has(12 * gib)
	if claimShare(shared[:1], 0) != nil {
		t.Error("the machine's own memory is divided")
	}
}

func TestBallastOnPagesThatWereUsedBeforeIsNotResident(t *testing.T) {
	before := readProcessSize().resident
	addBallast(2 * ballastBytes)()
	runtime.GC()
	defer addBallast(ballastBytes)()
	if grown := readProcessSize().resident - before; before == 0 || grown > ballastBytes/2 {
		t.Errorf("the process had %d MiB, and has grown by %d", before>>20, grown>>20)
	}
	if heap := readMetric("/memory/classes/heap/objects:bytes"); heap < ballastBytes {
		t.Errorf("the heap has only %d bytes", heap)
	}
}
