//go:build unix

package e2e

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
	if err := os.WriteFile(filepath.Join(dir, "map"), []byte("#!/bin/sh\nexec "+command+" \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestTheOutputAndStatusAreThoseOfGNUParallel(t *testing.T) {
	t.Parallel()
	if version, _ := exec.Command("parallel", "--version").Output(); !strings.HasPrefix(string(version), "GNU parallel") {
		if os.Getenv("PHX_TEST_NETNS") == "required" {
			t.Fatal("GNU parallel is not installed")
		}
		t.Skip("GNU parallel is not installed")
	}
	phx, err := buildPhx()
	if err != nil {
		t.Fatal(err)
	}
	theirs, ours := mapCommand(t, "parallel --will-cite"), mapCommand(t, "'"+phx+"' map")
	home := t.TempDir()
	runMapScript(t, theirs, home, "map true ::: a") // GNU parallel measures the system once, and keeps the result there
	table, err := os.ReadFile("testdata/parallel.txt")
	if err != nil {
		t.Fatal(err)
	}
	for i, script := range strings.Split(string(table), "\n") {
		if script == "" || script[0] == '#' {
			continue
		}
		t.Run(fmt.Sprint("line ", i+1), func(t *testing.T) {
			t.Parallel()
			want, theirErrors := runMapScript(t, theirs, home, script)
			if got, ourErrors := runMapScript(t, ours, home, script); got != want {
				t.Errorf("%s\ngave %s\n%s\nGNU parallel gave %s\n%s", script, got, ourErrors, want, theirErrors)
			}
		})
	}
}

func runMapScript(t *testing.T, bin, home, script string) (outcome, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.TempDir(), &out, &errOut, time.Second
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home, "PARALLEL_SHELL=/bin/sh"}
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return fmt.Sprintf("%q and status %d", &out, cmd.ProcessState.ExitCode()), errOut.String()
}
