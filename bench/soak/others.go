//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// other is a kind of job that runs back to back beside LU. Every run must give the same output.
type other struct {
	name string
	run  func() (output string, _ error)
}

// others builds the programs in a folder.
func (s *soak) others(ctx context.Context, folder string) (all []other, _ error) {
	for _, p := range []struct{ name, source, args string }{
		{"a program on cells", "internal/admin/scaffold/primes", "-n 10000000"},
		{"a program on ranks", "examples/cg", "-n 512 -it 600 -ranks 8"},
		{"a program with windows", "examples/halo", "-n 512 -steps 600 -ranks 8"},
	} {
		binary := filepath.Join(folder, filepath.Base(p.source))
		if err := rig.CompileGo(ctx, p.source, binary); err != nil {
			return nil, err
		}
		all = append(all, other{p.name, func() (string, error) {
			r, err := s.result([]string{"run", binary, "--checkpoint-every=2s"}, strings.Fields(p.args)...)
			return r.Output, err
		}})
	}
	return append(all, other{"a sweep", func() (string, error) { return s.sweep(filepath.Join(folder, "results")) }}), nil
}

// sweep returns what its tasks have printed.
func (s *soak) sweep(results string) (output string, _ error) {
	var inputs []string
	for i := range 200 {
		inputs = append(inputs, strconv.Itoa(i))
	}
	if err := os.RemoveAll(results); err != nil {
		return "", err
	}
	if _, err := s.result([]string{"map", "--results", results}, append([]string{"sleep 0.02; expr {} + 1", ":::"}, inputs...)...); err != nil {
		return "", err
	}
	for _, input := range inputs {
		printed, err := os.ReadFile(filepath.Join(results, "1", input, "stdout"))
		if output += string(printed); err != nil {
			return "", err
		}
	}
	return output, nil
}

// repeat runs a kind of job until ctx ends.
func (s *soak) repeat(ctx context.Context, o other, want string) error {
	runs := 0
	for ; ctx.Err() == nil; runs++ {
		if got, err := o.run(); err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		} else if got != want {
			return fmt.Errorf("%s has printed %q, and in peace %q", o.name, got, want)
		}
	}
	s.logf("%s was right %d times", o.name, runs)
	return nil
}
