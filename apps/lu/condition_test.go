package lu

import (
	"errors"
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"
)

var (
	gradedCount = flag.Int("graded", 1000, "the `number` of systems in TestGradedSystems")
	gradedOrder = flag.Int("graded-order", 48, "their largest `n`")
)

// dgesvx returns the rcond and the column scales that LAPACK's routine of that name finds.
func dgesvx(a *mat.Dense) (rcond float64, cols []float64) {
	n, _ := a.Dims()
	rows, cols := make([]float64, n), make([]float64, n)
	for i := range n {
		rows[i] = 1 / norm(a.RawRowView(i))
		for j, v := range a.RawRowView(i) {
			cols[j] = max(cols[j], math.Abs(v)*rows[i])
		}
	}
	for j := range cols {
		cols[j] = 1 / cols[j]
	}
	for _, scales := range [][]float64{rows, cols} {
		if slices.Min(scales) >= slices.Max(scales)/10 {
			copy(scales, slices.Repeat([]float64{1}, n))
		}
	}
	lu := build(n, func(i, j int) float64 { return rows[i] * a.At(i, j) * cols[j] })
	size := lu.Norm(1)
	if !lapack64.Getrf(lu.RawMatrix(), make([]int, n)) {
		return 0, cols
	}
	return lapack64.Gecon(lapack.MaxColumnSum, lu.RawMatrix(), size, make([]float64, 4*n), make([]int, n)), cols
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// withSpectrum returns a random matrix with the given singular values.
func withSpectrum(rng *rand.Rand, n int, value func(i int) float64) *mat.Dense {
	a := build(n, func(i, j int) float64 { return one(i == j) * value(i) })
	for range 2 {
		var qr mat.QR
		var q, product mat.Dense
		qr.Factorize(randomMatrix(rng.Uint64(), n, n))
		qr.QTo(&q)
		product.Mul(&q, a.T())
		a = &product
	}
	return a
}

// nearlySingular returns a matrix of one of many kinds, about gap from a singular one.
func nearlySingular(rng *rand.Rand, n int, gap float64) (kind string, a *mat.Dense) {
	dense, p := randomMatrix(rng.Uint64(), n+1, n+1), 1+rng.IntN(n-1)
	twinRows := func(at func(i, j int) float64) *mat.Dense {
		return build(n, func(i, j int) float64 {
			if i == p {
				return 0.7*at(0, j) + gap*at(p, j)
			}
			return at(i, j)
		})
	}
	switch rng.IntN(12) {
	case 0:
		return "one small value", withSpectrum(rng, n, func(i int) float64 { return max(gap, one(i > 0)) })
	case 1:
		return "one large value", withSpectrum(rng, n, func(i int) float64 { return max(gap, one(i == 0)) })
	case 2:
		return "falling values", withSpectrum(rng, n, func(i int) float64 { return math.Pow(gap, float64(i)/float64(n-1)) })
	case 3:
		return "twin rows", twinRows(dense.At)
	case 4:
		return "twin columns", mat.DenseCopyOf(twinRows(dense.At).T())
	case 5:
		return "sparse twin rows", twinRows(func(i, j int) float64 { return one(i == j) + one((i+j)%7 == 0)*dense.At(i, j) })
	case 6:
		return "laplacian", laplacian(rng, n, gap)
	case 7:
		return "gaussian", gaussian(n, 0.02+rng.Float64(), gap)
	case 8:
		return "triangular", triangular(n, 1-math.Pow(gap, -1/float64(n)))
	case 9:
		return "blocks of two", build(n, func(i, j int) float64 {
			return one(i/2 == j/2) * (1 + dense.At(i, n)) * (1 + dense.At(n, j) + gap*one(i == j))
		})
	case 10:
		return "ring", ring(n, rng.Float64(), gap)
	}
	return "pivot growth", doubling(n, 1)
}

// ring has the same numbers in every row, and so the same rounding errors.
func ring(n int, left, gap float64) *mat.Dense {
	return build(n, func(i, j int) float64 {
		return (1+gap)*one(i == j) - left*one(i == (j+1)%n) - (1-left)*one(j == (i+1)%n)
	})
}

// doubling is Wilkinson's matrix, whose last column doubles in each step.
func doubling(n int, size float64) *mat.Dense {
	return build(n, func(i, j int) float64 { return size * (one(i == j || j == n-1) - one(i > j)) })
}

func triangular(n int, above float64) *mat.Dense {
	return build(n, func(i, j int) float64 { return one(i == j) + above*one(i < j) })
}

// gradedRows is well conditioned, but for the units of its rows.
func gradedRows() *mat.Dense {
	return build(40, func(i, j int) float64 { return math.Pow10(i-19) * (4*one(i == j) + 1/float64(i+j+2)) })
}

func gaussian(n int, width, shift float64) *mat.Dense {
	return build(n, func(i, j int) float64 {
		distance := float64(i-j) / float64(n-1)
		return math.Exp(-distance*distance/width) + shift*one(i == j)
	})
}

// Near the limit, no x passes without a right digit, and none is refused that LAPACK
// clearly accepts. From n of several hundred on, some systems have rcond above 1e-14 and
// yet an error near 1, and those are refused.
func TestGradedSystems(t *testing.T) {
	var passed, refused int
	var worstPassed, bestRefused float64
	for seed := range uint64(*gradedCount) {
		rng := rand.New(rand.NewPCG(seed, 0))
		n := int(2 * math.Pow(float64(*gradedOrder+1)/2, rng.Float64()))
		kind, core := nearlySingular(rng, n, math.Pow(10, -10-8*rng.Float64()))
		rowGrade, colGrade := float64(rng.IntN(3)*20), float64(rng.IntN(3)*rng.IntN(2)*6)
		a := build(n, func(i, j int) float64 {
			return core.At(i, j) * math.Pow(10, (rowGrade*float64(i)-colGrade*float64(j))/float64(n))
		})
		trueCols := make([]float64, n)
		for j := range n {
			trueCols[j] = math.Pow(10, colGrade*float64(j)/float64(n))
		}
		rcond, cols := dgesvx(a)
		want := mat.NewVecDense(n, nil)
		shape := rng.IntN(4)
		for j := range n {
			want.SetVec(j, []float64{1, cols[j], cols[j] * rng.NormFloat64(), one(j == n/2)}[shape])
		}
		var b mat.VecDense
		b.MulVec(a, want)

		cfg := Config{Matrix: writeFile(t, "a", npyMatrix(a, false)), RHS: writeFile(t, "b", npyMatrix(&b, false)), Block: 1 + n/(1+rng.IntN(4)), RowClasses: rng.IntN(3)}
		r, err := Solve(t.Context(), &shuffler{orderly: true}, cfg)
		switch {
		case errors.Is(err, ErrUnstable) && kind == "pivot growth":
		case errors.Is(err, ErrSingular):
			if refused, bestRefused = refused+1, max(bestRefused, rcond); rcond > 1e-14 {
				t.Errorf("seed %d, %s of %d: LAPACK's rcond is %.2g, and %v", seed, kind, n, rcond, err)
			}
		case err != nil || !r.Passed && kind != "pivot growth":
			t.Errorf("seed %d, %s of %d: %+v, %v", seed, kind, n, r, err)
		case r.Passed:
			wrong := scaledError(r.X, want.RawVector().Data, cols)
			if rcond < epsilon { // LAPACK may have missed the columns' true scales
				wrong = min(wrong, scaledError(r.X, want.RawVector().Data, trueCols))
			}
			if passed, worstPassed = passed+1, max(worstPassed, wrong); !(wrong < 1) {
				t.Errorf("seed %d, %s of %d: passed with an error of %.2g; rcond is %.2g, and LAPACK's %.2g", seed, kind, n, wrong, r.RCond, rcond)
			}
		}
	}
	t.Logf("%d passed, with errors up to %.2g; %d were refused, with LAPACK's rcond up to %.2g", passed, worstPassed, refused, bestRefused)
	if min(passed, refused) < *gradedCount/5 {
		t.Error("the systems do not lie on both sides of the limit")
	}
}

func scaledError(got, want, cols []float64) float64 {
	x, y := floats.DivTo(make([]float64, len(cols)), want, cols), floats.DivTo(make([]float64, len(cols)), got, cols)
	return floats.Distance(x, y, math.Inf(1)) / norm(x)
}

func offOnes(x []float64) float64 {
	return floats.Distance(x, slices.Repeat([]float64{1}, len(x)), math.Inf(1))
}

// near allows for an estimate in another norm than LAPACK's.
func near(rcond, lapack float64) bool { return lapack/50 < rcond && rcond < 50*lapack }

func TestVerdictsOfLAPACK(t *testing.T) {
	for name, c := range map[string]struct {
		a     *mat.Dense
		rcond float64 // dgesvx's
		wrong float64 // the most that x may be, or 0 if it is refused
	}{
		"graded rows": {gradedRows(), 0.53, 1e-12},
		"gaussian":    {gaussian(2000, 0.02, 1e-10), 8.5e-14, 0.05},
		"hilbert":     {build(10, func(i, j int) float64 { return 1 / float64(i+j+1) }), 2.8e-14, 2e-3},
		"vandermonde": {build(16, func(i, j int) float64 { return math.Pow(float64(i+1), float64(j)) }), 1.4e-22, 0},
		"triangular":  {triangular(100, -0.9), 2.8e-30, 0},
		"ring":        {ring(700, 0.3, 1e-13), 5e-14, 0.01},
	} {
		stored := false
		cfg := Config{Matrix: writeFile(t, "a", npyMatrix(c.a, false)), Store: func(*Result) error { stored = true; return nil }}
		r, err := Solve(t.Context(), &shuffler{orderly: true}, cfg)
		refuse := c.wrong == 0
		if r == nil || errors.Is(err, ErrSingular) != refuse || r.Passed == refuse || stored == refuse {
			t.Fatalf("%s: got %v, and stored is %v", name, err, stored)
		}
		if !near(r.RCond, c.rcond) || !refuse && offOnes(r.X) > c.wrong {
			t.Errorf("%s: rcond is %.2g, and x is off by %.2g", name, r.RCond, offOnes(r.X))
		}
		if cfg.AcceptIllConditioned = true; refuse {
			if got := solve(t, &shuffler{orderly: true}, cfg); !stored || !got.IllConditioned() || got.Digest != r.Digest {
				t.Errorf("%s: accepted with rcond %.2g, and stored is %v", name, got.RCond, stored)
			}
		}
	}
}

func TestSmallResidualIsNotEnough(t *testing.T) {
	lowRank := withSpectrum(rand.New(rand.NewPCG(1, 1)), 300, func(i int) float64 { return one(i > 0) })
	for name, c := range map[string]struct {
		a, b mat.Matrix
		want string
	}{
		"b is zero":                {lowRank, mat.NewVecDense(300, nil), "singular to working precision"},
		"b is the first column":    {lowRank, lowRank.ColView(0), "singular to working precision"},
		"the probes overflow":      {triangular(200, -100), triangular(200, -100).ColView(0), "rcond is 0,"},
		"x overflows too":          {triangular(200, -100), randomMatrix(1, 200, 1), "rcond is 0,"},
		"the pivots grow for some": {doubling(120, 1), doubling(120, 1).ColView(0), "pivots grow"},
	} {
		r, err := Solve(t.Context(), &shuffler{orderly: true}, Config{Matrix: writeArray(t, c.a), RHS: writeArray(t, c.b)})
		if unstable := c.want == "pivots grow"; errors.Is(err, ErrSingular) == unstable || errors.Is(err, ErrUnstable) != unstable || !strings.Contains(err.Error(), c.want) || r.Passed {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// twinColumns has LAPACK's rcond just above 1e-14.
func twinColumns(n int) *mat.Dense {
	dense := randomMatrix(1, n, n)
	with := func(gap float64) *mat.Dense {
		return build(n, func(i, j int) float64 {
			return one(j != 9)*dense.At(i, j) + one(j == 9)*(0.7*dense.At(i, 0)+gap*dense.At(i, j))
		})
	}
	rcond, _ := dgesvx(with(1e-8))
	return with(1e-8 * 1.05e-14 / rcond)
}

// The backward error grows with n, so that the first x has barely one right digit.
func TestRefinementSavesALargeSystem(t *testing.T) {
	cfg := Config{Matrix: writeFile(t, "a", npyMatrix(twinColumns(1200), false)), RowClasses: 2}
	if r := solve(t, &shuffler{orderly: true}, cfg); offOnes(r.X) > 0.05 {
		t.Errorf("x is off by %.2g", offOnes(r.X))
	}
}

func TestRefinedResultIsTheSameInEveryOrder(t *testing.T) {
	for gap := 1e-13; gap > 1e-16; gap /= 1.2 {
		a := withSpectrum(rand.New(rand.NewPCG(1, 1)), 30, func(i int) float64 { return max(gap, one(i > 0)) })
		cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, a.Slice(0, 30, 0, 3)), Block: 4, RowClasses: 3, AcceptIllConditioned: true}
		lone := &shuffler{orderly: true}
		want := solve(t, lone, cfg)
		if !lone.refined {
			continue
		}
		for seed := range uint64(3) {
			if c := (&shuffler{seed: seed}); solve(t, c, cfg).Digest != want.Digest || !maps.Equal(c.transcripts, lone.transcripts) {
				t.Errorf("seed %d: the result, or the way to it, differs", seed)
			}
		}
		return
	}
	t.Error("no system was refined")
}

// Scaling the rows first, as LAPACK does, makes most of these look singular.
func TestSparseWithScaledColumns(t *testing.T) {
	const n = 144
	rng := rand.New(rand.NewPCG(5, 5))
	random := func(int) float64 { return math.Pow(10, 60*rng.Float64()) }
	level := func(int) float64 { return 1 }
	for _, apart := range []int{1, 12} { // Poisson's equation on a line, and on a square
		core := build(n, func(i, j int) float64 {
			distance := max(i-j, j-i)
			return (2+2*one(apart > 1))*one(i == j) - one(distance == 1 || distance == apart)
		})
		for name, scale := range map[string][2]func(int) float64{
			"random":    {level, random},
			"one":       {level, func(j int) float64 { return 1 + 1e20*one(j == 50) }},
			"growing":   {level, func(j int) float64 { return math.Pow(10, float64(j)/6) }},
			"shrinking": {level, func(j int) float64 { return math.Pow(10, -float64(j)/6) }},
			"both":      {random, random},
		} {
			rng = rand.New(rand.NewPCG(5, 5))
			rows, cols, want := make([]float64, n), make([]float64, n), mat.NewVecDense(n, nil)
			for i := range n {
				rows[i], cols[i] = scale[0](i), scale[1](i)
				want.SetVec(i, 1/cols[i])
			}
			a := build(n, func(i, j int) float64 { return rows[i] * core.At(i, j) * cols[j] })
			var b mat.VecDense
			b.MulVec(a, want)
			cfg := Config{Matrix: writeArray(t, a), RHS: writeArray(t, &b)}
			r := solve(t, &shuffler{orderly: true}, cfg)
			if floats.Mul(r.X, cols); offOnes(r.X) > 1e-11 {
				t.Errorf("%s, %d apart: x is off by %.2g", name, apart, offOnes(r.X))
			}
			if cfg.Matrix = writeFile(t, "a", npyMatrix(a, false)); solve(t, &shuffler{orderly: true}, cfg).Digest != r.Digest {
				t.Errorf("%s, %d apart: the digest depends on the file's order", name, apart)
			}
		}
	}
}

func TestScalingNeitherOverflowsNorUnderflows(t *testing.T) {
	const tiny, huge = 0x1p-900, 0x1p1023
	for _, c := range []struct{ a, b, x []float64 }{
		{[]float64{1, huge, -1, huge}, []float64{3, 1}, []float64{1, 0x1p-1022}},
		{[]float64{1 / tiny, tiny, 1 / tiny, -tiny}, []float64{tiny, -tiny}, []float64{0, 1}},
		{[]float64{tiny, tiny, 1 / tiny, -1 / tiny}, []float64{3 * tiny, 1 / tiny}, []float64{2, 1}},
		{[]float64{0x3p-1074, 0x1p-1074, 0x1p-1074, 0x2p-1074}, []float64{0x5p-1074, 0x5p-1074}, []float64{1, 2}},
	} {
		cfg := Config{Matrix: writeArray(t, mat.NewDense(2, 2, c.a)), RHS: writeArray(t, mat.NewVecDense(2, c.b))}
		r := solve(t, &shuffler{}, cfg)
		if !floats.EqualFunc(r.X, c.x, func(got, want float64) bool { return math.Abs(got-want) <= 1e-15*want }) || r.RCond < 0.01 {
			t.Errorf("%v: x is %v with rcond %v, want %v", c.a, r.X, r.RCond, c.x)
		}
	}
}

func TestScaledResultIsTheSameInEveryOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	cfg := Config{Matrix: writeArray(t, scaled(rng, randomMatrix(1, 29, 29), 50, 50)), RHS: writeArray(t, randomMatrix(2, 29, 11)), Block: 4}
	want := solve(t, &shuffler{orderly: true}, cfg)
	for cfg.RowClasses = 1; cfg.RowClasses <= 4; cfg.RowClasses++ {
		lone, c := &shuffler{orderly: true}, &shuffler{seed: rng.Uint64()}
		solve(t, lone, cfg)
		if got := solve(t, c, cfg); got.Digest != want.Digest || got.RCond != want.RCond || !maps.Equal(c.transcripts, lone.transcripts) {
			t.Errorf("%d classes: rcond is %v, want %v, or the way to it differs", cfg.RowClasses, got.RCond, want.RCond)
		}
	}
}
