package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// guarded is a matrix in the middle of a buffer of NaNs. A read beyond its edges
// spoils the result, and a write shows in the buffer.
type guarded struct {
	Matrix
	buffer []float64
}

const guardBits = 0x7ff8_0000_dead_beef

func random(rng *rand.Rand, rows, cols int) guarded {
	stride, offset := cols+rng.IntN(3), 16+rng.IntN(8)
	buffer := slices.Repeat([]float64{math.Float64frombits(guardBits)}, 2*offset+(rows+6)*stride)
	m := Matrix{rows, cols, stride, buffer[offset:]}.view(0, 0, rows, cols)
	for i := 0; !m.empty() && i < rows; i++ {
		for j := range cols {
			m.Row(i)[j] = rng.Float64() - 0.5
		}
	}
	return guarded{m, buffer}
}

func (g guarded) intact() bool {
	guards := 0
	for _, v := range g.buffer {
		if math.Float64bits(v) == guardBits {
			guards++
		}
	}
	return guards == len(g.buffer)-g.Rows*g.Cols
}

func clone(m Matrix) Matrix {
	m.Data = slices.Clone(m.Data)
	return m
}

// kernels returns all that this processor runs.
func kernels() (all []Kernel) {
	for _, k := range native() {
		all = append(all, k)
	}
	return append(all, Gonum{})
}

// compare has each kernel do an operation to m. The twin must come close to
// gonum, and each kernel in assembly must give the twin's very bits.
func compare(t *testing.T, what string, m guarded, op func(k Kernel, m Matrix)) {
	t.Helper()
	before := slices.Clone(m.buffer)
	result := func(k Kernel) []float64 {
		copy(m.buffer, before)
		if op(k, m.Matrix); !m.intact() {
			t.Fatalf("%s: kernel %q wrote beyond the matrix", what, k.Kind())
		}
		return slices.Clone(m.buffer)
	}
	same := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
	exact := result(twin)
	for i, want := range result(Gonum{}) {
		if math.Float64bits(want) != guardBits && !(math.Abs(exact[i]-want) <= 1e-10*max(1, math.Abs(want))) {
			t.Fatalf("%s: the twin has %v where gonum has %v", what, exact[i], want)
		}
	}
	for _, k := range native() {
		if !slices.EqualFunc(result(k), exact, same) {
			t.Fatalf("%s: %v differs from its twin", what, k.Kind())
		}
	}
}

func TestUpdate(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, m := range []int{0, 1, 5, 6, 7, 12, 17} {
		for _, n := range []int{0, 1, 7, 8, 9, 16, 24, 31, 88, 265} {
			for _, k := range []int{0, 1, 5, 23, 24, 25, 48, 259} {
				a, b := random(rng, m, k), random(rng, k, n)
				compare(t, fmt.Sprintf("%d×%d×%d", m, n, k), random(rng, m, n), func(k Kernel, c Matrix) {
					k.Update(c, a.Matrix, b.Matrix)
				})
			}
		}
	}
}

func TestSolveLower(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, m := range []int{0, 1, 2, 5, 6, 7, 12, 13, 48, 100} {
		for _, n := range []int{0, 1, 7, 8, 9, 16, 35, 88} {
			l := random(rng, m, m)
			for i := range m {
				copy(l.Row(i)[i:], slices.Repeat([]float64{math.NaN()}, m)) // not part of L
			}
			compare(t, fmt.Sprintf("%d×%d", m, n), random(rng, m, n), func(k Kernel, b Matrix) { k.SolveLower(l.Matrix, b) })
		}
	}
}

func TestSolveUpperMultipliesBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	u, x := random(rng, 9, 9), random(rng, 9, 2)
	for i := range u.Rows {
		clear(u.Row(i)[:i])
		u.Row(i)[i]++
	}
	rest := guarded{Matrix: clone(x.Matrix)}
	SolveUpper(u.Matrix, x.Matrix)
	Gonum{}.Update(rest.Matrix, u.Matrix, x.Matrix)
	for i := range rest.Rows {
		if row := rest.Row(i); !(math.Abs(row[0])+math.Abs(row[1]) < 1e-13) {
			t.Errorf("row %d of B − UX is %v", i, row)
		}
	}
}

func TestFactor(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for _, size := range [][2]int{{1, 1}, {2, 1}, {2, 2}, {8, 8}, {9, 8}, {9, 9}, {40, 7}, {33, 33}, {100, 48}, {150, 101}, {300, 192}, {9000, 27}} {
		var first []int
		compare(t, fmt.Sprint(size), random(rng, size[0], size[1]), func(k Kernel, a Matrix) {
			swaps := make([]int, a.Cols)
			if k.Factor(a, swaps); first == nil {
				first = swaps
			}
			if !slices.Equal(swaps, first) {
				t.Fatalf("%v: the swaps of %v are %v, want %v", size, k.Kind(), swaps, first)
			}
		})
	}
}

func TestEqualPivotsGoToTheFirstRow(t *testing.T) {
	for _, k := range kernels() {
		// After the first column, the second has 2, −2, 2 and so on.
		a, swaps := Dense(slices.Repeat([]float64{1, 0, 1, 2, 1, -2}, maxRows), 2), make([]int, 2)
		if k.Factor(a, swaps); !slices.Equal(swaps, []int{0, 1}) {
			t.Errorf("the swaps of %v are %v", k.Kind(), swaps)
		}
	}
}

func TestFactorShowsAZeroPivot(t *testing.T) {
	for _, k := range kernels() {
		for _, zero := range []int{0, 3, 7, 8, 24, 29} {
			a := random(rand.New(rand.NewPCG(5, 5)), 40, 30)
			for i := range a.Rows {
				a.Row(i)[zero] = 0
			}
			k.Factor(a.Matrix, make([]int, a.Cols))
			for i := range zero + 1 {
				if pivot := a.Row(i)[i]; math.IsNaN(pivot) || (pivot == 0) != (i == zero) {
					t.Errorf("%v, column %d of zeros: pivot %d is %v", k.Kind(), zero, i, pivot)
				}
			}
		}
	}
}

func TestShortSlicesPanic(t *testing.T) {
	whole := func() Matrix { return Dense(make([]float64, 24*24), 24) }
	short := Matrix{24, 24, 24, make([]float64, 24*24-1, 24*24)}
	for name, call := range map[string]func(){
		"C": func() { Best().Update(short, whole(), whole()) },
		"A": func() { Best().Update(whole(), short, whole()) },
		"B": func() { Best().Update(whole(), whole(), short) },
		"L": func() { Best().SolveLower(short, whole()) },
		"X": func() { Best().SolveLower(whole(), short) },
		"P": func() { Best().Factor(short, make([]int, 24)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			call()
		})
	}
}

func BenchmarkKernel(b *testing.B) {
	const m, w = 6144, 192
	rng := rand.New(rand.NewPCG(6, 6))
	fill := func(rows int) Matrix {
		data := make([]float64, rows*w)
		for i := range data {
			data[i] = rng.Float64() - 0.5
		}
		return Dense(data, w)
	}
	tall, tile, c := fill(m), fill(w), fill(m)
	run := func(name string, flops float64, reset []float64, op func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				copy(c.Data, reset)
				op()
			}
			b.ReportMetric(flops*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
	for _, k := range kernels() {
		name := k.Kind().String()
		run(name+"/update", 2*m*w*w, nil, func() { k.Update(c, tall, tile) })
		run(name+"/solve", w*w*w, tile.Data, func() { k.SolveLower(tile, c.RowRange(0, w)) })
		run(name+"/factor", w*w*(m-w/3), tall.Data, func() { k.Factor(c, make([]int, w)) })
	}
}
