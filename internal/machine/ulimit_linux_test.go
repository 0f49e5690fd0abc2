//go:build !race

// The race detector's own memory does not fit under these limits.

package machine

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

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
