package demo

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
		{"a large server", 60e9, 64, 500 << 30, maxOrder},
		{"two cores", 30e9, 2, 8 << 30, maxOrder},
		{"one core with the slow kernel", 1e9, 1, 8 << 30, 2048},
		{"a small container", 30e9, 2, 256 << 20, 1536},
	} {
		size := sizeFor(0, DefaultDuration, m.speed, m.cpus, m.memory)
		seconds := 2.0 / 3 * math.Pow(float64(size.N), 3) / (meanNodes * size.Rate)
		cores := peakNodes * size.Rate / m.speed
		if size.N != m.wantN || math.Abs(seconds-DefaultDuration.Seconds()) > 1 || cores > cpuShare*float64(m.cpus) {
			t.Errorf("%s: %d equations take %.0f s on %.2f cores, want %d", m.name, size.N, seconds, cores, m.wantN)
		}
	}
}
