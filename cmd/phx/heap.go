package main

import (
	"context"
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

	// A node that has allocated under quietBytes in quietSpan is idle, and gives
	// back its garbage if that is over slackBytes.
	quietSpan  = 10 * time.Second
	quietBytes = 2 << 20
	slackBytes = 6 << 20
)

// tendHeap keeps a node's collections rare while it is busy, and its memory small
// while it is idle, until ctx ends.
func tendHeap(ctx context.Context) {
	// The collector paces itself by this, and as nothing touches it, it takes no memory.
	ballast := make([]byte, heapFloor)
	defer runtime.KeepAlive(ballast)

	allocs := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastLook, atLastRelease uint64 = heapFloor, heapFloor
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
