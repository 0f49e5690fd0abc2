//go:build linux

package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
)

// CompileMPI compiles a C program.
func CompileMPI(ctx context.Context, source, binary string, flags ...string) error {
	compile := exec.CommandContext(ctx, "mpicc", append(flags, "-o", binary, "-x", "c", "-")...)
	compile.Stdin = strings.NewReader(source)
	if out, err := compile.CombinedOutput(); err != nil {
		return fmt.Errorf("compile the MPI program (bench/run installs Open MPI): %w\n%s", err, out)
	}
	return nil
}

// MPIRun returns the command that runs a program on two ranks, each bound to one of the CPUs.
func MPIRun(cpus [2]int, flags string, program ...string) []string {
	return append(strings.Fields(fmt.Sprintf(
		"mpirun --allow-run-as-root -n 2 --cpu-list %d,%d --bind-to cpu-list:ordered --mca pml ob1 %s", cpus[0], cpus[1], flags)), program...)
}

// RunJSON runs a command, and decodes what it prints into result.
func RunJSON(ctx context.Context, command []string, result any) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // phx and mpirun then end their other processes
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, result)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &stderr)
	}
	return nil
}
