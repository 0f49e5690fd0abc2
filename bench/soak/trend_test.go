//go:build linux

package main

import (
	"io"
	"testing"
)

func TestALeakInEachJobIsNoticed(t *testing.T) {
	for _, c := range []struct {
		jobs            int
		mib, goroutines float64 // lost in each job
		heldMiB         float64 // the part of mib that jobs account for
		flat            bool
	}{{60, 0, 0, 0, true}, {60, 2, 0, 0, false}, {60, 2, 0, 2, true}, {60, 4, 0, 2, false}, {60, 0, 1, 0, false}, {2, 0, 0, 0, false}} {
		var node trend
		for job := range c.jobs {
			noise := float64(job % 4 * 5)
			node = append(node, reading{80 + 3*noise + c.mib*float64(job), 30 + noise + c.goroutines*float64(job), c.heldMiB * float64(job)})
		}
		if err := node.judge(io.Discard, "a"); (err == nil) != c.flat {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
