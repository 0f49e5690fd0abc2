package machine

import (
	"runtime"
	"slices"
	"testing"
)

func TestALargeHeapGathersLittleGarbage(t *testing.T) {
	for live, want := range map[uint64]int{ballastBytes: 40, 150 << 20: 40, 300 << 20: 20, 400 << 20: 10, 1 << 40: 10} {
		if got := gcPercentFor(live); got != want {
			t.Errorf("%d MiB live: %d%%, want %d%%", live>>20, got, want)
		}
	}
}

func TestAnIdleNodeReleasesItsMemoryTwice(t *testing.T) {
	var (
		idle      idleness
		allocated uint64
		releases  []int
	)
	for span, bytes := range []uint64{50 << 20, 50 << 20, 100, 100, 100, 100, 100, 100, 100, 1 << 20, 1 << 20, 1 << 20, 100} {
		if allocated += bytes; idle.releaseDue(allocated, 0) {
			releases = append(releases, span)
		}
	}
	// The last is for garbage that has gathered slowly.
	if want := []int{2, 5, 11}; !slices.Equal(releases, want) {
		t.Errorf("it releases after the spans %v, want %v", releases, want)
	}
}

func TestAnIdleNodeReleasesWhatAJobLetsGoOf(t *testing.T) {
	var (
		idle     idleness
		releases []int
	)
	for span, held := range []int64{30 << 20, 30 << 20, 30 << 20, 29 << 20, 0, 0, 0} {
		if idle.releaseDue(0, held) {
			releases = append(releases, span)
		}
	}
	if want := []int{4}; !slices.Equal(releases, want) {
		t.Errorf("it releases after the spans %v, want %v", releases, want)
	}
}

func TestACollectionIsNoticed(*testing.T) {
	collected := nextCollection()
	runtime.GC()
	<-collected
}
