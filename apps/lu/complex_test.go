package lu

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/cmplxs"
	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/apps/internal/mtx"
	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

type complexMatrix = kernel.Of[complex128]

func randomComplex(seed uint64, rows, cols int) complexMatrix {
	return kernel.Dense(view[complex128](bytesOf(randomMatrix(seed, rows, 2*cols).RawMatrix().Data)), cols)
}

// turned gives the rows and the columns of a random phases, which keeps its condition.
func turned(rng *rand.Rand, a *mat.Dense) complexMatrix {
	n, _ := a.Dims()
	m, phases := kernel.Zeros[complex128](n, n), make([]float64, 2*n)
	for i := range phases {
		phases[i] = 2 * math.Pi * rng.Float64()
	}
	for i := range n {
		for j := range n {
			m.Row(i)[j] = cmplx.Rect(a.At(i, j), phases[i]+phases[n+j])
		}
	}
	return m
}

func times[T Number](a, x kernel.Of[T]) kernel.Of[T] {
	b := kernel.Zeros[T](a.Rows, x.Cols)
	for i := range a.Rows {
		for p, factor := range a.Row(i) {
			for j, v := range x.Row(p) {
				b.Row(i)[j] += factor * v
			}
		}
	}
	return b
}

func writeComplexArray(t testing.TB, m complexMatrix) string {
	t.Helper()
	var text strings.Builder
	if err := mtx.WriteArray(&text, m.Data, m.Cols); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "a.mtx", text.String())
}

func writeComplexNumPy(t testing.TB, m complexMatrix, byColumns bool) string {
	t.Helper()
	shape := fmt.Sprintf("%d, %d", m.Rows, m.Cols)
	if byColumns {
		m = m.Transposed()
	}
	return writeFile(t, "a.npy", strings.Replace(npyFile(shape, byColumns, kernel.Doubles(m.Data)), "'<f8', ", "'<c16',", 1))
}

func TestComplexSystemsInEveryLayoutOrderAndFormat(t *testing.T) {
	for _, c := range []struct{ n, nrhs, block int }{{1, 1, 0}, {2, 3, 1}, {13, 1, 3}, {29, 40, 5}, {61, 2, 0}} {
		a, x := randomComplex(7, c.n, c.n), randomComplex(8, c.n, c.nrhs)
		b := times(a, x)
		want := solve(t, &shuffler{orderly: true}, Config{N: c.n, Seed: 7, Complex: true, RHS: writeComplexArray(t, b), Block: c.block})
		if want.X != nil || want.NRHS != c.nrhs || !cmplxs.EqualApprox(want.ComplexX, x.Data, 1e-10) {
			t.Fatalf("%+v: x is %v, want %v", c, want.ComplexX, x.Data)
		}
		for i, path := range []string{writeComplexArray(t, a), writeComplexNumPy(t, a, false), writeComplexNumPy(t, a, true)} {
			cfg := Config{Matrix: path, RHS: writeComplexNumPy(t, b, i == 1), Block: c.block, RowClasses: i + 1}
			lone, s := &shuffler{orderly: true}, &shuffler{seed: uint64(i)}
			solve(t, lone, cfg)
			if got := solve(t, s, cfg); got.Digest != want.Digest || got.Residual != want.Residual || !maps.Equal(s.transcripts, lone.transcripts) {
				t.Errorf("%+v, form %d: the result or the way to it differs", c, i)
			}
		}
	}
}

func TestRealAndComplexMix(t *testing.T) {
	const n = 20
	narrow, wide := randomMatrix(1, n, n), randomComplex(2, n, n)
	widened := kernel.Dense(widen[complex128](narrow.RawMatrix().Data), n)
	for name, c := range map[string]struct {
		matrix, rhs string
		a, b        complexMatrix
	}{
		"real A": {writeArray(t, narrow), writeComplexArray(t, wide), widened, wide},
		"real b": {writeComplexArray(t, wide), writeArray(t, narrow), wide, widened},
	} {
		r := solve(t, &shuffler{}, Config{Matrix: c.matrix, RHS: c.rhs, Block: 6})
		if r.NRHS != n || !cmplxs.EqualApprox(times(c.a, kernel.Dense(r.ComplexX, n)).Data, c.b.Data, 1e-10) {
			t.Errorf("%s: x is %v", name, r.ComplexX)
		}
	}
}

func TestComplexResidualIsAgainstTheOriginalMatrix(t *testing.T) {
	const n = 30
	a, b := randomComplex(3, n, n), randomComplex(4, n, 1)
	r, err := Solve(t.Context(), &shuffler{kernels: []kernel.Kernel{sloppy{}}}, Config{Matrix: writeComplexArray(t, a), RHS: writeComplexArray(t, b), Block: 8})
	if err != nil {
		t.Fatal(err)
	}
	inf, normA := math.Inf(1), 0.0
	for i := range n {
		normA = max(normA, cmplxs.Norm(a.Row(i), 1))
	}
	want := cmplxs.Distance(times(a, kernel.Dense(r.ComplexX, 1)).Data, b.Data, inf) / (0x1p-53 * (normA*cmplxs.Norm(r.ComplexX, inf) + cmplxs.Norm(b.Data, inf)) * n)
	if r.Passed || math.Abs(r.Residual/want-1) > 1e-6 {
		t.Errorf("the residual is %v (passed: %v), want %v", r.Residual, r.Passed, want)
	}
}

func TestComplexVerdictsAreThoseOfRealMatrices(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		a     *mat.Dense
		rcond float64 // 0 if it is singular
	}{
		"graded rows":    {gradedRows(), 0.53},
		"hilbert":        {build(10, func(i, j int) float64 { return 1 / float64(i+j+1) }), 2.8e-14},
		"sparse, scaled": {scaled(rng, laplacian(rng, 40, 10), 200, 200), 0.1},
		"triangular":     {triangular(100, -0.9), 0},
		"laplacian":      {laplacian(rng, 40, 0), 0},
	} {
		r, err := Solve(t.Context(), &shuffler{orderly: true}, Config{Matrix: writeComplexArray(t, turned(rng, c.a)), Block: 7, RowClasses: 2})
		if c.rcond == 0 && !errors.Is(err, ErrSingular) || c.rcond > 0 && (err != nil || !r.Passed || !near(r.RCond, c.rcond)) {
			t.Errorf("%s: got %v, with %+v", name, err, r)
		}
	}
}

func TestYoung1c(t *testing.T) {
	r := solve(t, &shuffler{orderly: true}, Config{Matrix: sharedMatrix(t, "young1c")})
	// LAPACK's x is off by 2e-14.
	if off := cmplxs.Distance(r.ComplexX, ones[complex128](841), math.Inf(1)); !(off < 2e-13) {
		t.Errorf("x is off by %.2g", off)
	}
}

// This one digest must come out on x86-64 with AVX2 or AVX-512, and on arm64.
func TestComplexBitsOnEveryProcessorAndUnderChurn(t *testing.T) {
	needsPortableBits(t)
	const want = "7c51f5e07b4c2b597bf3229bd80a99787fbffc95592872c8002b72eb838047d5"
	for seed := range uint64(2) {
		celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(seed)
			r, err := Solve(t.Context(), c, Config{N: 131, Seed: 1, Complex: true, Block: 20, RowClasses: 2})
			if err != nil || r.Digest != want || r.Moves+r.Recoveries == 0 {
				t.Errorf("seed %d: got %v and %+v, want the digest %s", seed, err, r, want)
			}
		})
	}
}
