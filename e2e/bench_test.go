//go:build unix

package e2e

import (
	"runtime"
	"testing"

	"github.com/phx-grid/phx/internal/admin/benchmark"
)

// bestLink is what joins two processes of this machine.
func bestLink() string {
	if runtime.GOOS == "linux" {
		return "shm"
	}
	return "tcp"
}

func TestBench(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	measures := func(link, line string) {
		t.Helper()
		got := decode[struct {
			Link string
			benchmark.Figures
		}](u.phx("bench --json --time 20ms " + line).exits(0))
		if got.Link != link || min(got.RTTMicros, got.MBPerSecond, got.MessagesPerSecond, got.BusyP50Micros, got.CellRTTMicros, got.LocalCellMicros, got.PutRTTMicros, got.PutMBPerSecond) <= 0 {
			t.Errorf("phx bench %s: got %+v, want figures for %s", line, got, link)
		}
	}
	measures(bestLink(), "")
	measures("quic", "--links quic")

	seed := u.start("seed")
	far := u.join(seed, "far", "--links", "tcp", "--workers", "0")
	join := " --listen " + loopback + " --seed " + seed.Addr
	measures("tcp", "far"+join)
	measures(bestLink(), "seed"+join)
	u.phx("bench nobody"+join).fails(1, `no member is named "nobody"`)
	u.phx("bench"+join).fails(2, "name the member")
	seed.observer().idleWith("far", "seed")
	terminate(far, seed)
}
