//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/lapack/gonum"
)

const gonumFlag = "gonum"

// runGonum returns gonum's GFLOP/s. It runs in a process of its own, so that
// all its threads are on the two CPUs.
func runGonum(ctx context.Context, n int) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, "-"+gonumFlag, "-n", strconv.Itoa(n))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("run gonum: %w", err)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
}

// printGonumRate times the factorization alone, where phx's time also has the
// two triangular solves. gonum's dgemm uses every CPU that it is given.
func printGonumRate(n int) error {
	random := rand.New(rand.NewPCG(1, 1))
	a := make([]float64, n*n)
	for i := range a {
		a[i] = random.Float64() - 0.5
	}
	pivots := make([]int, n)
	start := time.Now()
	if !(gonum.Implementation{}).Dgetrf(n, n, a, n, pivots) {
		return errors.New("gonum finds the random matrix singular")
	}
	order := float64(n)
	fmt.Println(2.0 / 3 * order * order * order / time.Since(start).Seconds() / 1e9)
	return nil
}
