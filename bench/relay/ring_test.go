package main

import (
	"context"
	"testing"
	"time"
)

func TestASaturatedRingFinishesInBoundedMemory(t *testing.T) {
	// Relays that took all that they were sent would hold most of the 480 MiB. Whatever the
	// load, the buffers of the 32 ends of links can grow to 64 MiB, and credit allows 10 more.
	// The rest is for messages that have arrived in part, and garbage made during a collection.
	const limit = 128 << 20
	for _, buffers := range tinyBuffers {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		r, err := runRing(ctx, buffers.cfg)
		if err != nil {
			t.Fatalf("%s: %v", buffers.use, err)
		}
		t.Logf("%s: %d MiB took %v, with a peak of %d MiB", buffers.use, r.bytes>>20, r.took, r.peakBytes>>20)
		if r.peakBytes > limit {
			t.Errorf("that is over %d MiB", limit>>20)
		}
	}
}
