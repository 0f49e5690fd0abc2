package machine

import (
	"cmp"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The process is looked at again before it can have filled its room at this rate,
	// within these bounds.
	fillBytesPerSecond = 2 << 30
	minLookGap         = 4 * time.Millisecond
	maxLookGap         = time.Second
	// minGarbage is what may gather between collections however short memory is, and so
	// may 1/garbageDivisor of the live heap. With less the collector would hardly pause.
	minGarbage     = 4 << 20
	garbageDivisor = 32
	noLimit        = math.MaxInt64
)

// Budget is a process's part of its host's memory.
type Budget interface {
	// Grant is the bytes that the process may take up beyond an idle one's, and Used
	// those that its jobs account for.
	Grant() int64
	Used() int64
}

// HoldHeap has the collector keep the process's resident memory within its budget, until
// done is closed. It moves Go's soft memory limit, which knows nothing of memory outside
// the heap, such as LU's matrix. It yields to GOMEMLIMIT, and to a limit that the program has set.
func HoldHeap(done <-chan struct{}, budget Budget) {
	if os.Getenv("GOMEMLIMIT") != "" || debug.SetMemoryLimit(-1) != noLimit {
		return
	}
	// Setting the limit waits for a collection to end, and the looks must go on meanwhile.
	limits := make(chan int64, 1)
	var setter sync.WaitGroup
	setter.Go(func() {
		defer debug.SetMemoryLimit(noLimit)
		for limit := range limits {
			debug.SetMemoryLimit(limit)
		}
	})
	defer setter.Wait()
	defer close(limits)

	idle, limit, collected := readUsage(), int64(noLimit), nextCollection()
	for timer := time.NewTimer(0); ; {
		select {
		case <-collected:
			collected = nextCollection()
		case <-timer.C:
		case <-done:
			return
		}
		now := readUsage()
		want := now.limit(idle, budget.Grant())
		// Each change stops the process briefly, so it is left out while it makes little difference.
		if max(want-limit, limit-want) > max((want-now.inGo)/8, minGarbage/4) && len(limits) == 0 {
			limit = want
			limits <- limit
		}
		switch {
		case now.inGo-want > max(minGarbage, want/32): // Go acts on the limit only as it allocates
			withoutTasks(debug.FreeOSMemory)
		case now.inGo-now.free > want:
			withoutTasks(runtime.GC)
		}
		gap := maxLookGap
		used := budget.Used()
		if jobBytes.Store(used); used > 0 {
			gap = time.Duration(min(float64(want-now.inGo+now.free)/fillBytesPerSecond, maxLookGap.Seconds()) * float64(time.Second))
		}
		timer.Reset(max(gap, minLookGap))
	}
}

// collecting is set while tasks have to wait, and closed when they may go on.
var collecting atomic.Pointer[chan struct{}]

// AwaitRoom comes before each task of a job. It waits while [HoldHeap] has found the heap
// over its limit. Go itself lets a program allocate on during a collection, and on a busy
// machine that can be a tenth of a small budget.
func AwaitRoom() {
	if done := collecting.Load(); done != nil {
		<-*done
	}
}

func withoutTasks(collect func()) {
	done := make(chan struct{})
	collecting.Store(&done)
	collect()
	collecting.Store(nil)
	close(done)
}

// usage is a process's memory, in bytes.
type usage struct {
	// inGo is what Go's limit counts. Of that, the collector can free at most garbage,
	// and ballast is not resident.
	inGo, garbage, ballast int64
	free                   int64 // the part of the garbage that has been collected
	live                   int64 // the heap after the last collection, without the ballast
	resident               int64
}

// outsideGo is the binary's pages, shared memory, and what an app has mapped itself.
func (u usage) outsideGo() int64 { return u.resident - (u.inGo - u.ballast) }

// limit returns the limit for Go at which the process takes grant more than when it was idle.
func (u usage) limit(idle usage, grant int64) int64 {
	// Go's limit is soft, and bytes on their way are not counted in a budget. So this
	// aims at the grant itself, and leaves them the tenth by which it may be exceeded.
	grant = min(grant, noLimit/4)
	room := grant - max(u.outsideGo()-idle.outsideGo(), 0)
	// A program that keeps far more than it has declared would only be slowed.
	if u.live > idle.inGo-idle.ballast+max(grant+grant/2, ampleBytes) {
		return noLimit
	}
	least := u.inGo - u.garbage + max(minGarbage, (u.live+u.ballast)/garbageDivisor)
	return max(idle.inGo-idle.ballast+u.ballast+room, least)
}

func readUsage() usage {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	total, released, free, objects, live := value(0), value(1), value(2), value(3), value(4)
	u := usage{inGo: total - released, free: free, ballast: ballastInUse.Load()}
	u.live = max(live-u.ballast, 0)
	u.garbage = free + max(objects-u.live-u.ballast, 0)
	u.resident = cmp.Or(readProcessSize().resident, u.inGo-u.ballast)
	return u
}

// processSize is what the system counts of a process, in bytes. It is zero if that does not tell.
type processSize struct{ virtual, resident, data int64 }
