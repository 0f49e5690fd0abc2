package machine

import (
	"runtime"
	"testing"
)

func TestALargeHeapGathersLittleGarbage(t *testing.T) {
	for live, want := range map[uint64]int{ballastBytes: 40, 150 << 20: 40, 300 << 20: 20, 400 << 20: 10, 1 << 40: 10} {
		if got := gcPercentFor(live); got != want {
			t.Errorf("%d MiB live: %d%%, want %d%%", live>>20, got, want)
		}
	}
}

func TestACollectionIsNoticed(*testing.T) {
	collected := nextCollection()
	runtime.GC()
	<-collected
}
