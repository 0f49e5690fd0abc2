package lu

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// sharedMatrix returns the path of a matrix of the SuiteSparse collection.
func sharedMatrix(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join("..", "..", "..", "shared", "matrices")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no real matrices: %v", err)
	}
	return filepath.Join(dir, name+".mtx")
}

func TestRealMatrices(t *testing.T) {
	for name, lapack := range map[string]struct{ wrong, rcond float64 }{
		"west0479": {9e-10, 4.0e-8}, "bp_1200": {6e-10, 5.5e-8}, "olm1000": {1e-11, 8.1e-6},
		"494_bus": {3e-12, 9.3e-8}, "tumorAntiAngiogenesis_2": {2e-10, 1.8e-7},
	} {
		for _, cfg := range []Config{{}, {Block: 100, RowClasses: 3}} {
			cfg.Matrix = sharedMatrix(t, name)
			r := solve(t, &shuffler{orderly: true}, cfg)
			worst := offOnes(r.X)
			t.Logf("%s, block %d: residual %.2g, error %.2g, rcond %.2g", name, cfg.Block, r.Residual, worst, r.RCond)
			if r.Residual > 0.05 || worst > 10*lapack.wrong || !near(r.RCond, lapack.rcond) {
				t.Errorf("%s is much worse than with LAPACK", name)
			}
		}
	}
	if err := (Config{Matrix: sharedMatrix(t, "lp_share1b")}).Check(); err == nil || !strings.Contains(err.Error(), "not square: it is 117 × 253") {
		t.Errorf("lp_share1b: %v", err)
	}
}

func TestRealSingularMatrix(t *testing.T) {
	path := sharedMatrix(t, "gent113")
	for block := 3; block <= 113; block += 1 + block/2 {
		for _, classes := range []int{1, 2, 3, 7} {
			_, err := Solve(t.Context(), &shuffler{orderly: true}, Config{Matrix: path, Block: block, RowClasses: classes})
			if !errors.Is(err, ErrSingular) {
				t.Errorf("block %d, %d classes: %v", block, classes, err)
			}
		}
	}
}

func build(n int, at func(i, j int) float64) *mat.Dense {
	a := mat.NewDense(n, n, nil)
	a.Apply(func(i, j int, _ float64) float64 { return at(i, j) }, a)
	return a
}

// scaled multiplies rows and columns by powers of two up to 2^±spread.
func scaled(rng *rand.Rand, a *mat.Dense, rowSpread, colSpread int) *mat.Dense {
	n, _ := a.Dims()
	rows, cols := make([]int, n), make([]int, n)
	for i := range n {
		rows[i], cols[i] = rng.IntN(2*rowSpread+1)-rowSpread, rng.IntN(2*colSpread+1)-colSpread
	}
	return build(n, func(i, j int) float64 { return math.Ldexp(a.At(i, j), rows[i]+cols[j]) })
}

// laplacian returns that of a ring with random weights and chords, plus shift·I.
func laplacian(rng *rand.Rand, n int, shift float64) *mat.Dense {
	a := mat.NewDense(n, n, nil)
	for i := range n {
		a.Set(i, i, a.At(i, i)+shift)
		for _, j := range []int{(i + 1) % n, rng.IntN(n)} {
			w := float64(1 + rng.IntN(9))
			for _, e := range [][2]int{{i, j}, {j, i}} {
				a.Set(e[0], e[0], a.At(e[0], e[0])+w)
				a.Set(e[0], e[1], a.At(e[0], e[1])-w)
			}
		}
	}
	return a
}

// verdicts solves with several layouts and kernels, and checks for the refusal.
func verdicts(t *testing.T, name string, a *mat.Dense, singular bool) {
	t.Helper()
	path := writeArray(t, a)
	for _, k := range []kernel.Kernel{kernel.Best(), kernel.Gonum{}} {
		for _, cfg := range []Config{{Matrix: path}, {Matrix: path, Block: 7, RowClasses: 3}} {
			r, err := Solve(t.Context(), &shuffler{orderly: true, kernels: []kernel.Kernel{k}}, cfg)
			if singular && !errors.Is(err, ErrSingular) || !singular && (err != nil || !r.Passed) {
				t.Errorf("%s, %v, block %d: got %v", name, k.Kind(), cfg.Block, err)
			}
		}
	}
}

func TestSingularDespiteRounding(t *testing.T) {
	const n = 40
	rng := rand.New(rand.NewPCG(1, 1))
	dense := randomMatrix(1, n, n)
	whole := func(i, j int) float64 { return math.Round(100 * dense.At(i, j)) }
	var lowRank mat.Dense
	lowRank.Mul(randomMatrix(2, n, 5), randomMatrix(3, 5, n))
	for name, a := range map[string]*mat.Dense{
		"1 to 9":    build(3, func(i, j int) float64 { return float64(3*i + j + 1) }),
		"tenths":    build(3, func(i, j int) float64 { return float64(3*i+j+1) / 10 }),
		"laplacian": laplacian(rng, n, 0),
		"low rank":  &lowRank,
		"a sum of rows": build(n, func(i, j int) float64 {
			if i == 17 {
				return whole(2, j) + 3*whole(30, j)
			}
			return whole(i, j)
		}),
		"a sum of columns, sparse": build(n, func(i, j int) float64 {
			sparse := func(j int) float64 { return whole(i, j) * float64(min(1, (i*j+i+j)%3)) }
			if j == 17 {
				return sparse(2) + 3*sparse(32)
			}
			return sparse(j)
		}),
	} {
		verdicts(t, name, a, true)
		verdicts(t, name+", rows scaled", scaled(rng, a, 10, 0), true)
		verdicts(t, name+", columns scaled", scaled(rng, a, 0, 100), true)
	}
}

// Elimination leaves the null vectors of these the least accurate.
func TestSparseScaledSingular(t *testing.T) {
	const n = 30
	rng := rand.New(rand.NewPCG(3, 3))
	for range 30 {
		a := build(n, func(i, j int) float64 {
			if i != j && rng.IntN(10) > 0 {
				return 0
			}
			return float64(rng.IntN(50)) - 24.5
		})
		rows := rng.Perm(n)
		for j := range n {
			a.Set(rows[0], j, 3*a.At(rows[1], j)-7*a.At(rows[2], j))
		}
		verdicts(t, "sparse", scaled(rng, a, 10, 10), true)
	}
}

func TestBadScalingIsNotSingularity(t *testing.T) {
	const n = 40
	rng := rand.New(rand.NewPCG(2, 2))
	for name, a := range map[string]*mat.Dense{
		"dense":     randomMatrix(1, n, n),
		"diagonal":  build(n, func(i, j int) float64 { return 1 - math.Min(1, math.Abs(float64(i-j))) }),
		"laplacian": laplacian(rng, n, 1),
	} {
		verdicts(t, name+", rows", scaled(rng, a, 400, 0), false)
		verdicts(t, name+", columns", scaled(rng, a, 0, 400), false)
		verdicts(t, name+", both", scaled(rng, a, 200, 200), false)
	}
	verdicts(t, "hilbert", build(10, func(i, j int) float64 { return 1 / float64(i+j+1) }), false)
	verdicts(t, "nearly singular", laplacian(rng, n, 1e-10), false)
	for _, size := range []float64{1e-300, 1e300} {
		dense := randomMatrix(5, n, n)
		dense.Scale(size, dense)
		verdicts(t, "extreme", dense, false)
	}
}
