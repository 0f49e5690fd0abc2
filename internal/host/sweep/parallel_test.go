//go:build unix

package sweep_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// mapCommand returns a folder with a program `map`, which runs command.
func mapCommand(t *testing.T, command string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "map"), []byte("#!/bin/sh\nexec "+command+" \"$@\"\n"), 0o777))
	return dir
}

// selfAsMap returns a folder with a program `map`, which is runLocally.
func selfAsMap(t *testing.T) string {
	self, err := os.Executable()
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(self, filepath.Join(dir, "map")))
	return dir
}

// With PHX_TEST_MAP='/path/to/phx map', it compares that command in place of runLocally.
func TestTheOutputAndStatusAreThoseOfGNUParallel(t *testing.T) {
	if version, _ := exec.Command("parallel", "--version").Output(); !strings.HasPrefix(string(version), "GNU parallel") {
		if os.Getenv("CI") != "" {
			t.Fatal("GNU parallel is not installed")
		}
		t.Skip("GNU parallel is not installed")
	}
	theirs, ours := mapCommand(t, "parallel --will-cite"), selfAsMap(t)
	if command := os.Getenv("PHX_TEST_MAP"); command != "" {
		ours = mapCommand(t, command)
	}
	home := t.TempDir()
	runScript(t, theirs, home, "map true ::: a") // GNU parallel measures the system once, and keeps the result there
	table, err := os.ReadFile("testdata/parallel.txt")
	must(t, err)
	for i, script := range strings.Split(string(table), "\n") {
		if script == "" || script[0] == '#' {
			continue
		}
		t.Run(fmt.Sprint("line ", i+1), func(t *testing.T) {
			t.Parallel()
			want, theirErrors := runScript(t, theirs, home, script)
			if got, ourErrors := runScript(t, ours, home, script); got != want {
				t.Errorf("%s\ngave %s\n%s\nGNU parallel gave %s\n%s", script, got, ourErrors, want, theirErrors)
			}
		})
	}
}

func runScript(t *testing.T, bin, home, script string) (outcome, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.TempDir(), &out, &errOut, time.Second
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home, "PARALLEL_SHELL=/bin/sh", "GORACE=atexit_sleep_ms=0"}
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return fmt.Sprintf("%q and status %d", &out, cmd.ProcessState.ExitCode()), errOut.String()
}
