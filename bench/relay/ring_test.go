package main

import (
	"context"
	"testing"
	"time"
)

func TestASaturatedRingFinishesInBoundedMemory(t *testing.T) {
	// Relays that took all that they were sent would hold most of the 240 MiB.
	const messages, limit = 32, 80 << 20
	for _, buffers := range tinyBuffers {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		r, err := runRing(ctx, buffers.cfg, messages)
		if err != nil {
			t.Fatalf("%s: %v", buffers.use, err)
		}
		t.Logf("%s: %d MiB took %v, with a peak of %d MiB", buffers.use, r.bytes>>20, r.took, r.peakBytes>>20)
		if r.peakBytes > limit {
			t.Errorf("that is over %d MiB", limit>>20)
		}
	}
}
