package lu

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/apps/internal/mtx"
	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func solve(t testing.TB, c *shuffler, cfg Config) *Result {
	t.Helper()
	r, err := Solve(t.Context(), c, cfg)
	if err != nil {
		t.Fatalf("%+v, seed %d: %v", cfg, c.seed, err)
	}
	if !r.Passed {
		t.Fatalf("%+v, seed %d: the residual is %v", cfg, c.seed, r.Residual)
	}
	return r
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeArray(t testing.TB, a mat.Matrix) string {
	t.Helper()
	rows, cols := a.Dims()
	var text strings.Builder
	fmt.Fprintf(&text, "%%%%MatrixMarket matrix array real general\n%d %d\n", rows, cols)
	for j := range cols {
		for i := range rows {
			fmt.Fprintln(&text, a.At(i, j))
		}
	}
	return writeFile(t, "a.mtx", text.String())
}

func randomMatrix(seed uint64, rows, cols int) *mat.Dense {
	a := mat.NewDense(rows, cols, nil)
	for i := range rows {
		randomRow(a.RawRowView(i), seed, i, 0)
	}
	return a
}

func TestEveryLayoutMatchesGonumInEveryOrder(t *testing.T) {
	for _, n := range []int{1, 2, 3, 8, 13, 24, 61} {
		b := randomMatrix(99, n, 1)
		var want mat.Dense
		if err := want.Solve(randomMatrix(7, n, n), b); err != nil {
			t.Fatal(err)
		}
		rhs := writeArray(t, b)
		for _, block := range []int{0, 1, 2, 5, 8, 12, 49, 1000} {
			if block > 0 && n/block > 13 {
				continue
			}
			for _, classes := range []int{0, 2, 3, 5, 100} {
				cfg := Config{N: n, Seed: 7, RHS: rhs, Block: block, RowClasses: classes}
				lone := &shuffler{orderly: true}
				first := solve(t, lone, cfg)
				if !floats.EqualApprox(first.X, want.RawMatrix().Data, 1e-9) {
					t.Fatalf("%+v: x is %v, want %v", cfg, first.X, want.RawMatrix().Data)
				}
				for seed := range uint64(2) {
					c := &shuffler{seed: seed}
					if got := solve(t, c, cfg); got.Digest != first.Digest || got.Residual != first.Residual {
						t.Fatalf("%+v: the result depends on the order, with seed %d", cfg, seed)
					}
					if !maps.Equal(c.transcripts, lone.transcripts) {
						t.Fatalf("%+v, seed %d: the input or a cell's output is not the same again, as a recovery needs", cfg, seed)
					}
					if l, _ := newLayout(variant{format: format}, int64(n), 1, block, classes); c.maxRows > 2*panelBudget*l.steps {
						t.Fatalf("%+v, seed %d: the panels in use had %d rows of tiles", cfg, seed, c.maxRows)
					}
				}
			}
		}
	}
}

func TestMappedCellsMoveAndCostWhatLUDoes(t *testing.T) {
	const n = 500
	for _, classes := range []int{1, 3} {
		cfg := Config{N: n, Block: 40, RowClasses: classes}
		lone := &shuffler{orderly: true}
		if solve(t, lone, cfg).Digest != solve(t, &shuffler{seed: 1}, cfg).Digest {
			t.Errorf("%d classes: the result depends on the order", classes)
		}
		if share := lone.work / (2*n*n*n/3.0 + n*n*(1+2*probeCount)); share < 0.99 || share > 1.01 {
			t.Errorf("%d classes: the cells' work is %v times LU's", classes, share)
		}
		if lone.maxPanels < 2 {
			t.Errorf("%d classes: no panel was factored ahead", classes)
		}
	}
}

func TestEachCellIsChargedForItsOwnRows(t *testing.T) {
	l, _ := newLayout(variant{format: format}, 103, 1, 5, 4)
	for id := range vnode.ID(l.classes * l.cols()) {
		s, want := newTileCell[float64](l, kernel.Best(), id), 0
		for s.step = s.col - 1; s.step >= 0; s.step-- {
			want += l.block * (2*l.rows(s.class) - l.rowsAbove(s.class, s.step) - l.rowsAbove(s.class, s.step+1))
			if got := s.columnWork(); got != float64(want) {
				t.Fatalf("cell %d, step %d: the work is %v, want %d", id, s.step, got, want)
			}
		}
	}
}

func TestEveryFourthColumnHasDiagonalsInAllFourClasses(t *testing.T) {
	l, _ := newLayout(variant{format: format}, 16, 1, 1, 4)
	for first := range 4 {
		classes := map[int]bool{}
		for col := first; col < l.steps; col += 4 {
			classes[l.diagonal(col)] = true
		}
		if len(classes) != 4 {
			t.Errorf("from column %d, the classes are %v", first, classes)
		}
	}
}

// This one digest must come out on x86-64 with AVX2 or AVX-512, and on arm64.
func TestEveryProcessorGivesTheSameBits(t *testing.T) {
	needsPortableBits(t)
	const want = "89d43ed7af5fe68b2b22524e66134cdb334c9dd0e23b6276db5fec22723b4331"
	if r := solve(t, &shuffler{orderly: true}, Config{N: 203, Seed: 1, Block: 56, RowClasses: 2}); r.Digest != want {
		t.Errorf("the digest with %s is %s, want %s", r.Kernel, r.Digest, want)
	}
}

func TestRowClassesDoNotChangeTheBits(t *testing.T) {
	// Few values make many equal pivots.
	a := randomMatrix(1, 70, 70)
	a.Apply(func(_, _ int, v float64) float64 { return math.Round(1.1 * v) }, a)
	for i := range 70 {
		a.Set(i, 69-i, 1)
	}
	cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, randomMatrix(2, 70, 1)), Block: 4}
	for _, k := range []kernel.Kernel{kernel.Best(), kernel.Gonum{}} {
		digests := map[string]bool{}
		for cfg.RowClasses = 1; cfg.RowClasses <= 5; cfg.RowClasses++ {
			digests[solve(t, &shuffler{orderly: true, kernels: []kernel.Kernel{k}}, cfg).Digest] = true
		}
		if len(digests) != 1 {
			t.Errorf("%v gives %d digests", k.Kind(), len(digests))
		}
	}
}

func TestRowClassesSuitTheMatrixAndTheNodes(t *testing.T) {
	for _, c := range []struct {
		n    int64
		cfg  Config
		want int
	}{
		{8192, Config{Options: cell.Options{MinNodes: 3}}, 1},
		{8192, Config{Options: cell.Options{MinNodes: 4}}, 2},
		{10_000, Config{}, 2},
		{8192, Config{Options: cell.Options{MinNodes: 4}, Nodes: 9}, 3},
		{8192, Config{Options: cell.Options{MinNodes: 16}}, 4},
		{8192, Config{Options: cell.Options{MinNodes: 16, CheckpointDir: "dir"}}, 1},
		{8192, Config{Options: cell.Options{MinNodes: 16}, RowClasses: 2}, 2},
		{60_000, Config{Options: cell.Options{MinNodes: 16}}, 8},
		{math.MaxInt64, Config{}, 16},
	} {
		if got := c.cfg.rowClasses(c.n); got != c.want {
			t.Errorf("n = %d, %+v: %d classes, want %d", c.n, c.cfg, got, c.want)
		}
	}
}

func TestResultNamesTheKernelsThatWorked(t *testing.T) {
	for _, kernels := range [][]kernel.Kernel{{kernel.Gonum{}}, {kernel.Best()}, {kernel.Gonum{}, kernel.Best()}} {
		want := kernels[0].Kind() | kernels[len(kernels)-1].Kind()
		r := solve(t, &shuffler{kernels: kernels}, Config{N: 100, Block: 16, RowClasses: 2})
		if r.Kernel != want.String() {
			t.Errorf("the kernel is %q, want %q", r.Kernel, want)
		}
	}
}

// sloppy is a kernel with a small error.
type sloppy struct{ kernel.Gonum }

func (k sloppy) Update(c, a, b kernel.Matrix) {
	k.Gonum.Update(c, a, b)
	if c.Rows > 0 {
		c.Data[0] += 1e-6
	}
}

func TestResidualIsAgainstTheOriginalMatrix(t *testing.T) {
	const n = 30
	a, b := randomMatrix(3, n, n), randomMatrix(4, n, 1)
	cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, b), Block: 8, RowClasses: 2}
	r, err := Solve(t.Context(), &shuffler{kernels: []kernel.Kernel{sloppy{}}}, cfg)
	if err != nil {
		t.Fatal(err)
	}
	x, inf := mat.NewDense(n, 1, r.X), math.Inf(1)
	var rest mat.Dense
	rest.Mul(a, x)
	rest.Sub(&rest, b)
	want := rest.Norm(inf) / (0x1p-53 * (a.Norm(inf)*x.Norm(inf) + b.Norm(inf)) * n)
	if r.Passed || math.Abs(r.Residual/want-1) > 1e-6 {
		t.Errorf("the residual is %v (passed: %v), want %v", r.Residual, r.Passed, want)
	}
}

func TestRepeatedEntriesAddUpAndXIsWrittenWhole(t *testing.T) {
	r := solve(t, &shuffler{}, Config{
		Matrix: writeFile(t, "a.mtx", coordinate+"2 2 5\n1 2 1e20\n2 1 1\n1 2 -1e20\n1 2 4\n2 1 2\n"),
		RHS:    writeFile(t, "b.mtx", coordinate+"2 1 3\n2 1 0.5\n1 1 8\n2 1 0.5\n"),
	})
	var file bytes.Buffer
	if err := r.WriteMatrixMarket(&file); err != nil {
		t.Fatal(err)
	}
	written, err := mtx.NewReader(&file, "x")
	if err != nil {
		t.Fatal(err)
	}
	var got []float64
	err = written.Read(func(_, _ int, value complex128) error {
		got = append(got, real(value))
		return nil
	})
	if want := []float64{1.0 / 3, 2}; err != nil || !slices.Equal(got, want) {
		t.Errorf("read %v, %v; want %v", got, err, want)
	}
}

func TestZeroRightHandSide(t *testing.T) {
	r := solve(t, &shuffler{}, Config{N: 5, RHS: writeFile(t, "b.mtx", coordinate+"5 1 0\n")})
	if norm(r.X) != 0 {
		t.Errorf("x is %v", r.X)
	}
}

// BenchmarkOneCore has the cost of the arithmetic, without a runtime.
func BenchmarkOneCore(b *testing.B) {
	for _, cfg := range []Config{{N: 4096}, {N: 8192}, {N: 8192, RowClasses: 4}} {
		b.Run(fmt.Sprintf("n=%d/classes=%d", cfg.N, max(1, cfg.RowClasses)), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(solve(b, &shuffler{orderly: true}, cfg).GFLOPS, "GFLOP/s")
			}
		})
	}
}
