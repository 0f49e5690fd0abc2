package machine

import (
	"crypto/rand"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestNodesUnderOneLimitDivideIt(t *testing.T) {
	group := rand.Text()
	shared := []limit{{bytes: 100 * gib}, {bytes: 15 * gib, group: group}, {bytes: 20 * gib, group: group}}
	first := claimShare(shared, 0)
	defer first.Close()
	has := func(want int64) {
		t.Helper()
		if got := 12*gib - first.Withheld(); got != want {
			t.Errorf("the first node has %d bytes, want %d", got, want)
		}
	}
	defer claimShare([]limit{{bytes: gib, group: rand.Text()}}, 0).Close()
	has(12 * gib)
	second := claimShare(shared, 0)
	has(6 * gib)
	fixed := claimShare(shared, 4*gib)
	has(4 * gib)
	second.Close()
	has(8 * gib)
	fixed.Close()
	has(12 * gib)
	if claimShare(shared[:1], 0) != nil {
		t.Error("the machine's own memory is divided")
	}
}

func TestAProcessCanFillItsBudgetUnderUlimit(t *testing.T) {
	const childEnv, headroom = "PHX_TEST_ULIMIT", 400 << 20
	if os.Getenv(childEnv) != "" {
		bytes := Memory()
		if bytes < headroom/4 || bytes > headroom {
			t.Fatalf("the budget is %d bytes", bytes)
		}
		filled = make([]byte, bytes+ballastBytes) // which would be fatal beyond the limit
		return
	}
	for flag, taken := range map[string]int64{"-v": startSize.virtual, "-d": startSize.data} {
		kib := strconv.FormatInt((taken+headroom)>>10, 10)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit "$1" "$2" && exec "$3" -test.run "$4"`, "sh", flag, kib, os.Args[0], t.Name())
		cmd.Env = append(os.Environ(), childEnv+"=1")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS") {
			t.Errorf("ulimit %s: %v\n%s", flag, err, out)
		}
	}
}

var (
	startSize = readProcessSize()
	filled    []byte
)
