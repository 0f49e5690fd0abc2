package main

import (
	"math"
	"testing"
)

func TestTheDemoFitsAnyMachine(t *testing.T) {
	for _, m := range []struct {
		name   string
		speed  float64
		cpus   int
		memory int64
		wantN  int
	}{
		{"a large server", 60e9, 64, 500 << 30, maxDemoOrder},
		{"two cores", 30e9, 2, 8 << 30, maxDemoOrder},
		{"one core with the slow kernel", 1e9, 1, 8 << 30, 2048},
		{"a small container", 30e9, 2, 256 << 20, 1536},
	} {
		size := sizeDemo(0, usualDemoDuration, m.speed, m.cpus, m.memory)
		seconds := 2.0 / 3 * math.Pow(float64(size.n), 3) / (demoMeanNodes * size.rate)
		cores := demoPeakNodes * size.rate / m.speed
		if size.n != m.wantN || math.Abs(seconds-usualDemoDuration.Seconds()) > 1 || cores > demoCPUShare*float64(m.cpus) {
			t.Errorf("%s: %d equations take %.0f s on %.2f cores, want %d", m.name, size.n, seconds, cores, m.wantN)
		}
	}
}
