package lu

import (
	"context"
	"errors"
	"flag"
	"maps"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
)

var churnSeeds = flag.Int("seeds", 2, "the `number` of seeds in TestGroupsUnderChurn")

func factor[T Number](t testing.TB, c cell.Cluster, a Matrix[T], opts Options) *Factors[T] {
	t.Helper()
	f, err := Factor(t.Context(), c, a, opts)
	if err != nil {
		t.Fatalf("%+v: %v", opts, err)
	}
	return f
}

func finish[T Number](t testing.TB, f *Factors[T]) {
	t.Helper()
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
}

// solves returns the solutions with A, Aᵀ and Aᴴ, one after the other, if each multiplies back.
func solves[T Number](t testing.TB, f *Factors[T], a, b kernel.Of[T]) (all []T) {
	t.Helper()
	adjoint := a.Transposed()
	conjugate(adjoint.Data)
	for i, solve := range []func(context.Context, []T) ([]T, error){f.Solve, f.SolveTranspose, f.SolveConjTranspose} {
		x, err := solve(t.Context(), b.Data)
		if err != nil {
			t.Fatal(err)
		}
		back := times([]kernel.Of[T]{a, a.Transposed(), adjoint}[i], kernel.Dense(x, b.Cols))
		if !floats.EqualApprox(kernel.Doubles(back.Data), kernel.Doubles(b.Data), 1e-10) {
			t.Fatalf("solve %d of %d × %d does not multiply back", i, b.Rows, b.Cols)
		}
		all = append(all, x...)
	}
	return all
}

func elementsOf[T Number](name string) *Formula[kernel.Of[T], T] {
	return NewFormula(name, func(m kernel.Of[T], i, j int) T { return m.Row(i)[j] })
}

func plain(a *mat.Dense) kernel.Matrix { return kernel.Dense(a.RawMatrix().Data, a.RawMatrix().Cols) }

func TestFactorsInEveryLayoutAndOrder(t *testing.T) {
	for _, c := range []struct{ n, nrhs, block int }{{1, 2, 0}, {2, 1, 1}, {13, 20, 3}, {49, 4, 2}, {61, 3, 0}} {
		a, z := randomMatrix(1, c.n, c.n), randomComplex(2, c.n, c.n)
		sameInEveryOrder(t, c.block, a, plain(a), plain(randomMatrix(3, c.n, c.nrhs)))
		sameInEveryOrder(t, c.block, mat.NewCDense(c.n, c.n, z.Data), z, randomComplex(4, c.n, c.nrhs))
	}
}

func sameInEveryOrder[T Number](t *testing.T, block int, given Matrix[T], a, b kernel.Of[T]) {
	t.Helper()
	var want []T
	for _, classes := range []int{1, 2, 5} {
		if classes == 2 {
			given = elementsOf[T]("elements").Matrix(a.Rows, a)
		}
		clusters := []*shuffler{{seed: uint64(classes)}, {orderly: true}}
		for _, c := range clusters {
			f := factor(t, c, given, Options{Block: block, RowClasses: classes})
			log, sign := f.LogDet()
			got := append(solves(t, f, a, b), sign, widen[T]([]float64{log})[0], widen[T]([]float64{f.RCond()})[0])
			if finish(t, f); want == nil {
				want = got
			}
			if !slices.Equal(got, want) {
				t.Fatalf("n = %d, %d classes: the bits differ", a.Rows, classes)
			}
		}
		if !maps.Equal(clusters[0].transcripts, clusters[1].transcripts) {
			t.Fatalf("n = %d, %d classes: the input or a cell's output is not the same again, as a recovery needs", a.Rows, classes)
		}
	}
}

// The sizes make Solve substitute by groups, and column by column.
func TestEveryWayToSubstituteGivesTheSameBits(t *testing.T) {
	needsPortableBits(t)
	const n, block = 250, 16
	a, b := scaled(rand.New(rand.NewPCG(1, 1)), randomMatrix(1, n, n), 30, 30), randomMatrix(2, n, 20)
	f := factor(t, &shuffler{orderly: true}, a, Options{Block: block})
	defer finish(t, f)
	want, err := f.Solve(t.Context(), plain(b).Column(0))
	if err != nil {
		t.Fatal(err)
	}
	cfg := Config{Matrix: writeFile(t, "a", npyMatrix(a, false)), Block: block}
	for nrhs, group := range map[int]int{1: 3, 20: 0} {
		cfg.RHS = writeArray(t, b.Slice(0, n, 0, nrhs))
		for _, cfg.RowClasses = range []int{1, 2, 5} {
			l, _ := newLayout(variant{format: format}, n, nrhs, block, cfg.RowClasses)
			if got := kernel.Dense(solve(t, &shuffler{seed: 1}, cfg).X, nrhs).Column(0); l.group != group || !slices.Equal(got, want) {
				t.Errorf("%d classes, groups of %d: the bits differ", cfg.RowClasses, l.group)
			}
		}
	}
}

func TestLogDetAndRCondAreGonums(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for seed := range uint64(40) {
		n := 2 + rng.IntN(40)
		a := withSpectrum(rng, n, func(i int) float64 { return math.Pow(10, -float64(seed%8)*float64(i)/float64(n)) })
		for j := range n * int(seed%2) {
			a.Set(0, j, -a.At(0, j))
		}
		var want mat.LU
		want.Factorize(a)
		wantLog, wantSign := want.LogDet()
		// Scaling changes the determinant by known powers of two.
		for _, power := range []int{0, 300} {
			f := factor(t, &shuffler{orderly: true}, build(n, func(i, j int) float64 { return math.Ldexp(a.At(i, j), power*int(one(i == 0)+one(j == 1))) }), Options{Block: 5, RowClasses: 2})
			if log, sign := f.LogDet(); math.Abs(log-wantLog-2*float64(power)*math.Ln2) > 1e-7 || sign != wantSign {
				t.Errorf("seed %d, power %d: the determinant is %v·exp(%v), want %v·exp(%v)", seed, power, sign, log, wantSign, wantLog)
			}
			if ratio := f.RCond() * want.Cond(); power == 0 && !(ratio > 0.1 && ratio < 10) {
				t.Errorf("seed %d, power %d: rcond is %v times gonum's", seed, power, ratio)
			}
			finish(t, f)
		}
	}
}

func TestComplexLogDetAndRCond(t *testing.T) {
	f := factor(t, &shuffler{}, mat.NewCDense(2, 2, []complex128{1, 2i, 3 + 4i, 1i}), Options{})
	defer finish(t, f)
	const det = 8 - 5i
	if log, sign := f.LogDet(); cmplx.Abs(sign*complex(math.Exp(log), 0)-det) > 1e-14 {
		t.Errorf("the determinant is %v·exp(%v)", sign, log)
	}
	// The largest row of A has the sum 6, and so has that of its inverse times det.
	if want := cmplx.Abs(det) / 36; math.Abs(f.RCond()-want) > 1e-14 {
		t.Errorf("rcond is %v, want %v", f.RCond(), want)
	}
}

func TestScaledFactorsSolveBothWays(t *testing.T) {
	const n = 30
	rng := rand.New(rand.NewPCG(2, 2))
	core, rows, cols := laplacian(rng, n, 5), make([]float64, n), make([]float64, n)
	for i := range n {
		rows[i], cols[i] = math.Pow(10, 80*rng.Float64()), math.Pow(10, -80*rng.Float64())
	}
	f := factor(t, &shuffler{}, build(n, func(i, j int) float64 { return rows[i] * core.At(i, j) * cols[j] }), Options{Block: 4})
	defer finish(t, f)
	// Each row and column of the core has the sum 5.
	x, errX := f.Solve(t.Context(), floats.ScaleTo(make([]float64, n), 5, rows))
	z, errZ := f.SolveTranspose(t.Context(), floats.ScaleTo(make([]float64, n), 5, cols))
	if err := errors.Join(errX, errZ); err != nil {
		t.Fatal(err)
	}
	if off := max(offOnes(floats.MulTo(x, x, cols)), offOnes(floats.MulTo(z, z, rows))); !(off < 1e-12) {
		t.Errorf("the solutions are off by %v", off)
	}
}

func TestFactorRefuses(t *testing.T) {
	pole := NewFormula("pole", func(_ struct{}, i, j int) float64 { return 1 / float64(i*i+(j-7)*(j-7)) })
	for want, a := range map[string]Matrix[float64]{
		"not square: it is 2 × 3":       randomMatrix(1, 2, 3),
		"the matrix is empty":           &mat.Dense{},
		"not enough memory":             pole.Matrix(1<<30, struct{}{}),
		"(0, 7) of the matrix is +Inf":  pole.Matrix(9, struct{}{}),
		"(0, 0) of the matrix is NaN":   mat.NewDense(1, 1, []float64{math.NaN()}),
		"row 2 is all zeros":            mat.NewDense(2, 2, []float64{1, 1, 0, 0}),
		"column 2 depends":              mat.NewDense(2, 2, []float64{1, 2, 2, 4}),
		"singular to working precision": triangular(100, -0.9),
		"rcond is 0,":                   triangular(200, -100),
		"the elimination is unstable":   doubling(90, 1),
	} {
		if _, err := Factor(t.Context(), &shuffler{orderly: true}, a, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	f := factor(t, &shuffler{orderly: true}, triangular(100, -0.9), Options{AcceptIllConditioned: true})
	if finish(t, f); !near(f.RCond(), 2.8e-30) {
		t.Errorf("rcond is %v", f.RCond())
	}
}

func TestFactorsOutlastBadAndAbandonedSolves(t *testing.T) {
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		c.Join()
		f := factor(t, c, mat.NewDiagDense(2, []float64{0x1p-100, 0x1p-99}), Options{Block: 1})
		for want, b := range map[string][]float64{"has 0 numbers": nil, "has 3 numbers": {1, 2, 3}, "element 1": {1, math.Inf(1)}, "overflows": {1e300, 1}} {
			if _, err := f.Solve(t.Context(), b); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		var callers sync.WaitGroup
		for k := range 20 {
			callers.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if k%2 == 0 {
					go cancel()
				}
				x, err := f.Solve(ctx, []float64{float64(k), 2})
				if abandoned := k%2 == 0 && errors.Is(err, context.Canceled); !abandoned && !slices.Equal(x, []float64{float64(k) * 0x1p100, 0x1p100}) {
					t.Errorf("solve %d: got %v, %v", k, x, err)
				}
			})
		}
		callers.Wait()
		finish(t, f)
		finish(t, f)
		if _, err := f.Solve(t.Context(), []float64{1, 1}); !errors.Is(err, ErrClosed) {
			t.Errorf("after Close: %v", err)
		}

		ctx, cancel := context.WithCancel(t.Context())
		f, err := Factor(ctx, c, randomMatrix(1, 2, 2), Options{})
		if cancel(); err != nil {
			t.Fatal(err)
		}
		<-f.ended
		if _, err := f.Solve(t.Context(), []float64{1, 1}); !errors.Is(err, context.Canceled) || !errors.Is(f.Close(), context.Canceled) {
			t.Errorf("after the context has ended: %v", err)
		}
	})
}

// counting is a kernel that counts its operations.
type counting struct {
	kernel.Gonum
	flops *atomic.Int64
}

func (k counting) Update(c, a, b kernel.Matrix) {
	k.flops.Add(int64(2 * c.Rows * c.Cols * a.Cols))
	k.Gonum.Update(c, a, b)
}

func TestASolveReadsTheFactorsOnce(t *testing.T) {
	const n, block = 200, 10
	k := counting{flops: new(atomic.Int64)}
	f := factor(t, &shuffler{orderly: true, kernels: []kernel.Kernel{k}}, randomMatrix(1, n, n), Options{Block: block, RowClasses: 3})
	defer finish(t, f)
	for _, solve := range []func(context.Context, []float64) ([]float64, error){f.Solve, f.SolveTranspose} {
		k.flops.Store(0)
		// The tiles on the diagonal need no update.
		if _, err := solve(t.Context(), ones[float64](n)); err != nil || k.flops.Load() != 2*n*(n-block) {
			t.Errorf("%d operations, and %v", k.flops.Load(), err)
		}
	}
}

func TestAHundredSolvesWhileEveryNodeIsReplaced(t *testing.T) {
	const n = 48
	formula, a, opts := elementsOf[complex128]("elements"), randomComplex(1, n, n), Options{Block: 3, RowClasses: 2}
	calm := factor(t, &shuffler{orderly: true}, formula.Matrix(n, a), opts)
	defer finish(t, calm)
	solutions := make([][]complex128, 100)
	celltest.Run(t, []cell.App{formula.App()}, func(t *testing.T, c *celltest.Cluster) {
		older, newer := c.Join(), c.Join()
		f := factor(t, c, formula.Matrix(n, a), opts)
		var replacing sync.WaitGroup
		for k := range solutions {
			if k%20 == 5 { // while the solves go on
				replacing.Wait()
				victim := older
				older, newer = newer, c.Join()
				replacing.Go(func() {
					if k == 45 || k == 85 {
						c.Crash(victim)
					} else {
						c.Leave(victim)
					}
				})
			}
			var err error
			if solutions[k], err = f.solve(t.Context(), randomComplex(uint64(k), n, 1).Data, k%2 == 1); err != nil {
				t.Fatalf("solve %d: %v", k, err)
			}
		}
		replacing.Wait()
		finish(t, f)
		if r := f.Report(); len(r.Nodes) != 7 || r.Moves == 0 || r.Recoveries == 0 {
			t.Errorf("the job had %+v", r)
		}
	})
	for k, got := range solutions {
		if want, err := calm.solve(t.Context(), randomComplex(uint64(k), n, 1).Data, k%2 == 1); err != nil || !slices.Equal(got, want) {
			t.Errorf("solve %d differs from an undisturbed one: %v", k, err)
		}
	}
}

// A job fails once it has gone back 16 times to one checkpoint, and an idle one has no need for another.
func TestIdleFactorsOutlastManyCrashes(t *testing.T) {
	a, b := randomMatrix(1, 4, 4), plain(randomMatrix(2, 4, 1))
	celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
		older, newer := c.Join(), c.Join()
		f := factor(t, c, a, Options{Block: 2})
		for range 19 {
			c.Crash(older)
			older, newer = newer, c.Join()
			time.Sleep(20 * time.Second) // simulated, and idle
		}
		solves(t, f, plain(a), b)
		if finish(t, f); f.Report().Recoveries <= 16 {
			t.Errorf("the job had %+v", f.Report())
		}
	})
}

func TestGroupsUnderChurn(t *testing.T) {
	const n = 100
	a, b := randomMatrix(1, n, n), plain(randomMatrix(2, n, 2))
	cfg := Config{N: n, Block: 10, RowClasses: 3}
	want := solve(t, &shuffler{orderly: true}, cfg)
	for seed := range uint64(*churnSeeds) {
		celltest.Run(t, []cell.App{App}, func(t *testing.T, c *celltest.Cluster) {
			c.Churn(seed)
			if got, err := Solve(t.Context(), c, cfg); err != nil || got.Digest != want.Digest {
				t.Errorf("seed %d: got %+v, %v", seed, got, err)
			}
			f := factor(t, c, a, Options{Block: 6, RowClasses: 2})
			solves(t, f, plain(a), b)
			finish(t, f)
		})
	}
}
