package lu

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

func TestManyRightHandSidesInEveryOrder(t *testing.T) {
	for _, c := range []struct{ n, nrhs, block, classes int }{
		{1, 2, 0, 0}, {1, 3*maxRHSColumns + 1, 0, 0}, {7, 3, 4, 1}, {7, 4, 4, 2}, {13, 40, 2, 3}, {20, 70, 5, 4}, {30, 9, 8, 1},
	} {
		b := randomMatrix(99, c.n, c.nrhs)
		var want mat.Dense
		if err := want.Solve(randomMatrix(7, c.n, c.n), b); err != nil {
			t.Fatal(err)
		}
		cfg := Config{N: c.n, Seed: 7, RHS: writeArray(t, b), Block: c.block, RowClasses: c.classes}
		lone := &shuffler{orderly: true}
		first := solve(t, lone, cfg)
		if first.NRHS != c.nrhs || !floats.EqualApprox(first.X, want.RawMatrix().Data, 1e-9) {
			t.Fatalf("%+v: x is %v, want %v", c, first.X, want.RawMatrix().Data)
		}
		for seed := range uint64(4) {
			s := &shuffler{seed: seed}
			if got := solve(t, s, cfg); got.Digest != first.Digest || got.Residual != first.Residual || !maps.Equal(s.transcripts, lone.transcripts) {
				t.Fatalf("%+v: the result or the way to it depends on the order, with seed %d", c, seed)
			}
			if s.maxSweeps > sweepsAtOnce*max(c.classes, 1) {
				t.Errorf("%+v, seed %d: %d columns were under way at once", c, seed, s.maxSweeps)
			}
		}
	}
}

func TestAColumnHasTheBitsThatItWouldAlone(t *testing.T) {
	needsPortableBits(t)
	const n, nrhs = 60, 30
	b := randomMatrix(1, n, nrhs)
	all := kernel.Dense(solve(t, &shuffler{}, Config{N: n, Block: 12, RHS: writeArray(t, b)}).X, nrhs)
	for _, j := range []int{0, 13, nrhs - 1} {
		if alone := solve(t, &shuffler{}, Config{N: n, Block: 12, RHS: writeArray(t, b.ColView(j))}); !slices.Equal(alone.X, all.Column(j)) {
			t.Errorf("column %d differs", j)
		}
	}
}

// sloppySolver is a kernel with a small error in one column of each U tile.
type sloppySolver struct {
	kernel.Gonum
	column int
}

func (k sloppySolver) SolveLower(l, b kernel.Matrix) {
	if k.Gonum.SolveLower(l, b); k.column < b.Cols {
		b.Data[k.column] += 1e-6
	}
}

func TestTheWorstColumnGivesTheResidual(t *testing.T) {
	// With one tile of A, the only U tiles are those of the right-hand sides.
	const n, nrhs = 8, 20
	a, b := randomMatrix(3, n, n), randomMatrix(4, n, nrhs)
	cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, b)}
	for column := range n {
		r, err := Solve(t.Context(), &shuffler{kernels: []kernel.Kernel{sloppySolver{column: column}}}, cfg)
		if err != nil {
			t.Fatal(err)
		}
		x, inf, want := mat.NewDense(n, nrhs, r.X), math.Inf(1), 0.0
		var rest mat.Dense
		rest.Mul(a, x)
		rest.Sub(&rest, b)
		for j := range nrhs {
			size := func(m *mat.Dense) float64 { return mat.Norm(m.ColView(j), inf) }
			want = max(want, size(&rest)/(0x1p-53*(a.Norm(inf)*size(x)+size(b))*n))
		}
		if r.Passed || math.Abs(r.Residual/want-1) > 1e-6 {
			t.Errorf("column %d: the residual is %v (passed: %v), want %v", column, r.Residual, r.Passed, want)
		}
	}
}

func TestXIsWrittenInTheShapeOfB(t *testing.T) {
	a := writeFile(t, "a.mtx", array+"2 2\n2\n0\n0\n4\n")
	for _, c := range []struct{ rhs, shape, text string }{
		{"", "(2,)", "2 1 1 1"},
		{writeFile(t, "b", npyFile("2,", false, []float64{2, 8})), "(2,)", "2 1 1 2"},
		{writeFile(t, "b", npyFile("2, 1", false, []float64{2, 8})), "(2, 1)", "2 1 1 2"},
		{writeFile(t, "b", array+"2 1\n2\n8\n"), "(2, 1)", "2 1 1 2"},
		{writeFile(t, "b", coordinate+"2 3 2\n1 2 6\n2 3 20\n"), "(2, 3)", "2 3 0 0 3 0 0 5"},
	} {
		r := solve(t, &shuffler{}, Config{Matrix: a, RHS: c.rhs})
		var binary, text bytes.Buffer
		if err := errors.Join(r.WriteNumPy(&binary), r.WriteMatrixMarket(&text)); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(binary.String(), c.shape) || !bytes.HasSuffix(binary.Bytes(), bytesOf(r.X)) {
			t.Errorf("wrote %q, want the shape %s", &binary, c.shape)
		}
		if got := strings.NewReplacer(array, "", ".0000000000000000e+00", "", "\n", " ").Replace(text.String()); got != c.text+" " {
			t.Errorf("wrote %q, want %q", got, c.text)
		}
	}
}

func TestManyRightHandSidesUnderChurn(t *testing.T) {
	const n = 30
	cfg := Config{
		Matrix: writeFile(t, "a.npy", npyMatrix(randomMatrix(1, n, n), true)),
		RHS:    writeFile(t, "b.npy", npyMatrix(randomMatrix(2, n, 70), false)),
		Block:  6, RowClasses: 2,
	}
	want := solve(t, &shuffler{orderly: true}, cfg)
	for seed := range uint64(3) {
		celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(seed)
			got, err := Solve(t.Context(), c, cfg)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if got.Digest != want.Digest || got.Residual != want.Residual || got.Moves+got.Recoveries == 0 {
				t.Errorf("seed %d: residual %v, want %v; %+v", seed, got.Residual, want.Residual, got.Report)
			}
		})
	}
}
