package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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

	// A node that has allocated under quietBytes in quietSpan is idle, and gives
	// back its garbage if that is over slackBytes.
	quietSpan  = 10 * time.Second
	quietBytes = 2 << 20
	slackBytes = 6 << 20
)

// tendHeap keeps a node's collections rare while it is busy, and its memory small
// while it is idle, until ctx ends. It yields to a user who has tuned the collector.
func tendHeap(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	// The collector paces itself by this, and as nothing touches it, it takes no memory.
	ballast := make([]byte, ballastBytes)
	defer runtime.KeepAlive(ballast)

	allocs := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastLook, atLastRelease uint64 = ballastBytes, ballastBytes
	for tick := time.Tick(quietSpan); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		metrics.Read(allocs)
		now := allocs[0].Value.Uint64()
		if now-atLastLook < quietBytes && now-atLastRelease > slackBytes {
			debug.FreeOSMemory()
			atLastRelease = now
		}
		atLastLook = now
	}
}
