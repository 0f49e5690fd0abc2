//go:build unix

package e2e

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestSolvesWithNoSetUp(t *testing.T) {
	t.Parallel()
	out := newUser(t).phx("run lu --n 4096").computes()
	if text := out.stdout.String(); !strings.Contains(text, "(passed)") || !strings.Contains(text, "GFLOP/s") {
		t.Errorf("the result is %q", text)
	}
	if log := out.stderr.String(); !strings.Contains(log, "phx join --seed 127.0.0.1:") || strings.Contains(log, "\r") {
		t.Errorf("want a join line on loopback and plain lines, got %q", log)
	}
}

func TestSolvesWithNoHome(t *testing.T) {
	t.Parallel()
	newUser(t, "HOME=", "XDG_CONFIG_HOME=").solveAlone("--n 100").passes()
}

func TestResultOfLocalWorkers(t *testing.T) {
	t.Parallel()
	const n = 1500
	u := newUser(t)
	r := u.solveAlone("--n 1500 --local 3").passes()
	want := (2.0/3*n*n*n + 1.5*n*n) / r.Seconds / 1e9
	if r.N != n || r.Kernel == "" || math.Abs(r.GFLOPS/want-1) > 1e-6 {
		t.Errorf("got %+v, want n %d and %g GFLOP/s", r, n, want)
	}
	if len(r.Nodes) != 3 {
		t.Errorf("%+v worked, want the three workers and not the driver", r.Nodes)
	}
	for _, part := range r.Nodes {
		if part.Tasks == 0 || part.BytesIn == 0 {
			t.Errorf("%+v had no part in the job", part)
		}
	}
	if other := u.solveAlone("--n 1500 --rand 2").passes(); other.Digest == r.Digest {
		t.Error("another --rand gives the same digest")
	}
}

func TestRightHandSide(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("a.mtx", "%%MatrixMarket matrix coordinate real general\r\n2 2 2\r\n1 2 3\r\n2 1 4D0")
	u.writeFile("b.mtx", "%%MatrixMarket matrix array real general\n2 1\n1\n2\n")
	u.writeFile("x.mtx", "an earlier result")
	u.solveAlone("--matrix a.mtx --rhs b.mtx --out x.mtx").passes()
	if x := readVector(t, u.readFile("x.mtx")); len(x) != 2 || x[0] != 0.5 || x[1] != 1.0/3 {
		t.Errorf("x = %v, want 1/2 and 1/3 to the last bit", x)
	}
}

func TestIllConditionedSystemIsWrittenOnlyIfAccepted(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("a.mtx", "%%MatrixMarket matrix array real general\n2 2\n1\n1\n1\n1.0000000000000002\n")
	const flags = "--matrix a.mtx --out x.mtx"
	j := u.solveAlone(flags)
	if r := decode[luResult](j.exits(1)); r.Passed || r.RCond <= 0 || r.RCond >= 0x1p-53 || !strings.Contains(j.stderr.String(), "--accept-ill-conditioned") {
		t.Errorf("got %+v, and %q", r, j.stderr.String())
	}
	u.hasOnly("a.mtx")
	if text := u.phx("run lu --accept-ill-conditioned " + flags).exits(0).stdout.String(); !strings.Contains(text, "no right digit") {
		t.Errorf("the result has no warning: %q", text)
	}
	if x := readVector(t, u.readFile("x.mtx")); len(x) != 2 || x[0]+x[1] != 2 {
		t.Errorf("x = %v, want a sum of 2", x)
	}
}

func TestSuiteSparseMatrices(t *testing.T) {
	t.Parallel()
	dir, err := filepath.Abs("../../shared/matrices")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the matrices are not part of the repository: %v", err)
	}
	// The figures are LAPACK's. Another order of operations rounds differently,
	// so they hold only as orders of magnitude.
	const slack = 30
	for _, c := range []struct {
		file            string
		n               int
		residual, worst float64
		refusal         string
	}{
		{file: "west0479", n: 479, residual: 0.00013, worst: 9e-10},
		{file: "bp_1200", n: 822, residual: 0.00065, worst: 6e-10},
		{file: "olm1000", n: 1000, residual: 0.00047, worst: 1e-11},
		{file: "494_bus", n: 494, residual: 0.0035, worst: 3e-12},
		{file: "tumorAntiAngiogenesis_2", n: 305, residual: 0.00047, worst: 2e-10},
		{file: "gent113", refusal: "singular"},
		{file: "lp_share1b", refusal: "square"},
	} {
		t.Run(c.file, func(t *testing.T) {
			u := newUser(t)
			j := u.solveAlone("--local 3 --out x.mtx --matrix", filepath.Join(dir, c.file+".mtx"))
			if c.refusal != "" {
				j.fails(1, c.refusal)
				u.hasOnly()
				return
			}
			r := j.passes()
			x, worst := readVector(t, u.readFile("x.mtx")), 0.0
			for _, v := range x {
				worst = max(worst, math.Abs(v-1))
			}
			if r.N != c.n || len(x) != c.n || r.Residual > slack*c.residual || !(worst <= slack*c.worst) {
				t.Errorf("n %d, %d unknowns, residual %.2g, max |x-1| %.2g; LAPACK has %+v", r.N, len(x), r.Residual, worst, c)
			}
		})
	}
}

// readVector reads a Matrix Market array of one column, without phx's reader.
func readVector(t *testing.T, file string) []float64 {
	t.Helper()
	if !strings.HasPrefix(file, "%%MatrixMarket matrix array real general\n") {
		t.Fatalf("no banner in %.60q", file)
	}
	var numbers []float64
	for line := range strings.Lines(file) {
		if strings.HasPrefix(line, "%") {
			continue
		}
		for field := range strings.FieldsSeq(line) {
			v, err := strconv.ParseFloat(field, 64)
			if err != nil {
				t.Fatal(err)
			}
			numbers = append(numbers, v)
		}
	}
	if len(numbers) < 2 || int(numbers[0]) != len(numbers)-2 || numbers[1] != 1 {
		t.Fatalf("the size does not match the entries in %.80q", file)
	}
	return numbers[2:]
}
