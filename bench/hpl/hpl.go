//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// input is hpccinf.txt for an order and a block size. Apart from those and
// the grid, it has the settings of the example that comes with hpcc.
const input = `HPLinpack benchmark input file

HPL.out  output file
8        device out
1        problem sizes
%d       N
1        block sizes
%d       NB
0        row-major process mapping
1        grids
1        P
2        Q
16.0     threshold
1        panel factorizations
2        right-looking
1        recursion limits
4        NBMIN
1        recursion splits
2        NDIV
1        recursive factorizations
1        Crout
1        broadcasts
1        modified ring
1        look-ahead depths
1        DEPTH
2        mixed swapping
64       swapping threshold
0        L1 transposed
0        U transposed
1        equilibration
8        alignment
#####
0        more sizes for PTRANS
0
0        more block sizes for PTRANS
0
`

var (
	// OpenBLAS names its kernel when it is loaded, and no other BLAS does.
	blasCore = regexp.MustCompile(`(?m)^Core: (\w+)`)
	verdict  = regexp.MustCompile(`(?m)^WR\w+ +(\d+) .* (\S+)\n-+\n\|\|Ax-b\|\|.* PASSED`)
)

// runHPL runs hpcc, whose last test is HPL, with each rank bound to a core.
func (b *bench) runHPL(ctx context.Context, begin func()) (outcome, error) {
	dir, err := os.MkdirTemp("", "phx-hpl-")
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is under the system's temporary folder
	if err := rig.Pin(b.cpus[:]...); err != nil {
		return outcome{}, err
	}
	pipe := filepath.Join(dir, "hpccinf.txt")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		return outcome{}, err
	}
	running, exited := context.WithCancel(ctx)
	fed := make(chan error, 1)
	go func() {
		defer exited()
		fed <- serveInput(running, pipe, b.n, b.hplBlock, begin)
	}()
	log, err := b.mpirun(running, dir).CombinedOutput()
	exited()
	if err := errors.Join(err, <-fed); err != nil {
		return outcome{}, fmt.Errorf("run hpcc (bench/run installs it): %w\n%s", err, log)
	}

	report, err := os.ReadFile(filepath.Join(dir, "hpccoutf.txt"))
	if err != nil {
		return outcome{}, err
	}
	core, result := blasCore.FindSubmatch(log), verdict.FindSubmatch(report)
	if core == nil {
		return outcome{}, errors.New("hpcc does not use OpenBLAS: install libopenblas-dev, and see update-alternatives")
	}
	if result == nil || string(result[1]) != strconv.Itoa(b.n) {
		_, section, _ := bytes.Cut(report, []byte("Begin of HPL"))
		return outcome{}, fmt.Errorf("HPL did not solve a system of order %d:\n%s", b.n, section)
	}
	gflops, err := strconv.ParseFloat(string(result[2]), 64)
	return outcome{gflops, fmt.Sprintf("OpenBLAS's %s kernel", core[1])}, err
}

func (b *bench) mpirun(ctx context.Context, dir string) *exec.Cmd {
	// OpenBLAS is to pick its kernel, since an inherited choice may be an older and slower one.
	cmd := exec.CommandContext(ctx, "env", "-u", "OPENBLAS_CORETYPE",
		"mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "mpi_yield_when_idle", "0", "--bind-to", "none",
		"-np", "1", "taskset", "-c", strconv.Itoa(b.cpus[0]), "hpcc", ":",
		"-np", "1", "taskset", "-c", strconv.Itoa(b.cpus[1]), "hpcc")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "OPENBLAS_NUM_THREADS=1", "OPENBLAS_VERBOSE=2")
	// Asked politely, mpirun takes its ranks with it.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

// serveInput answers each reader of the pipe until ctx ends. hpcc reads its input
// twice to size the other tests, and again as HPL begins. Giving those a small
// order spares minutes, and leaves HPL as it is.
func serveInput(ctx context.Context, pipe string, n, block int, begin func()) error {
	const earlyReads, earlyOrder = 2, 256
	for tick, reads := time.Tick(10*time.Millisecond), 0; ctx.Err() == nil; <-tick {
		f, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if errors.Is(err, syscall.ENXIO) {
			continue // nobody is reading
		}
		if err != nil {
			return err
		}
		order := n
		if reads < earlyReads {
			order = earlyOrder
		} else if reads == earlyReads {
			begin()
		}
		reads++
		// The reader may keep this pipe open for a while, so the next gets another.
		if err = errors.Join(os.Remove(pipe), syscall.Mkfifo(pipe, 0o600)); err == nil {
			_, err = fmt.Fprintf(f, input, order, block)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
