package machine

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// heapFloor is garbage that a busy node may gather before a collection. On a
	// crowded machine, each collection stalls a process until all its threads have
	// had a turn, and Go would begin at 4 MB.
	heapFloor = 24 << 20
	// gcPercent is how much more it may gather, of its live heap. Messages are
	// large and have no pointers, so collecting them is cheap.
	gcPercent    = 40
	ballastBytes = heapFloor * 100 / gcPercent
	// A heap that is mostly copies of checkpoints can fill the machine. Its garbage
	// is held to about ampleBytes, but to no less than minGCPercent.
	ampleBytes   = 64 << 20
	minGCPercent = 10

	// A node that has allocated under quietBytes in quietSpan is idle, and gives
	// back its garbage if that is over slackBytes. It does so again after lateSpans, for
	// the links and buffers that it has let go of since, unless it has become busy. What a
	// job lets go of is garbage too, such as the checkpoint of a driver that never came back.
	quietSpan  = 10 * time.Second
	quietBytes = 2 << 20
	slackBytes = 3 << 20
	lateSpans  = 3
)

// ballastInUse tells [HoldHeap] of the ballast, and jobBytes tells [TuneHeap] what jobs hold.
var ballastInUse, jobBytes atomic.Int64

// TuneHeap keeps a node's collections rare while it is busy, and its memory small
// while it is idle, until ctx ends. It yields to a user who has tuned the collector.
func TuneHeap(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	defer addBallast(ballastBytes)()

	percent, collected := gcPercent, nextCollection()
	idle := idleness{atLastTick: ballastBytes, atLastRelease: ballastBytes}
	for tick := time.Tick(quietSpan); ; {
		select {
		case <-collected:
			collected = nextCollection()
			if want := gcPercentFor(readMetric("/gc/heap/live:bytes")); want != percent {
				percent = want
				debug.SetGCPercent(percent)
			}
			continue
		case <-tick:
		case <-ctx.Done():
			return
		}
		if idle.releaseDue(readMetric("/gc/heap/allocs:bytes"), jobBytes.Load()) {
			debug.FreeOSMemory()
		}
	}
}

// RaiseHeapFloor is the part of [TuneHeap] that suits any program: with a small heap, large
// messages would otherwise cost a collection each. It lasts until done is closed.
func RaiseHeapFloor(done <-chan struct{}) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer addBallast(heapFloor)()
	<-done
}

// addBallast adds to the live heap, by which the collector paces itself. Nothing touches
// those bytes, so they take no memory.
func addBallast(bytes int) (remove func()) {
	// make would clear all of it, and so make it resident, if its first page had been used before.
	ballast := new(strings.Builder)
	ballast.Grow(bytes)
	ballastInUse.Add(int64(bytes))
	return func() {
		ballastInUse.Add(-int64(bytes))
		runtime.KeepAlive(ballast)
	}
}

// idleness follows how many bytes the process has allocated in all, and how many its jobs hold.
type idleness struct {
	atLastTick, atLastRelease uint64
	mostHeld                  int64 // since the last release
	quietSpans                int   // since the last that was busy
	wasBusy                   bool
}

// releaseDue is called after each quietSpan.
func (i *idleness) releaseDue(allocated uint64, held int64) bool {
	if i.quietSpans++; allocated-i.atLastTick >= quietBytes {
		i.quietSpans, i.wasBusy = 0, true
	}
	i.atLastTick, i.mostHeld = allocated, max(i.mostHeld, held)
	garbage := allocated - i.atLastRelease + uint64(i.mostHeld-held)
	due := i.quietSpans > 0 && garbage > slackBytes || i.wasBusy && i.quietSpans == 1+lateSpans
	if due {
		i.atLastRelease, i.mostHeld = allocated, held
	}
	return due
}

// gcPercentFor goes in coarse steps, because each change stops the process briefly.
func gcPercentFor(liveBytes uint64) int {
	percent := gcPercent
	for percent > minGCPercent && liveBytes/100*uint64(percent) > ampleBytes {
		percent /= 2
	}
	return percent
}

// nextCollection returns a channel that is closed after the next collection.
func nextCollection() <-chan struct{} {
	done := make(chan struct{})
	// An object with a pointer never shares its block with one that lives on.
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	return done
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
