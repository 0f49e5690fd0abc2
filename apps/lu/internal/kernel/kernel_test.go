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

func expect(t *testing.T, what string, got guarded, want Matrix) {
	t.Helper()
	if !got.intact() {
		t.Fatalf("%s: wrote beyond the matrix", what)
	}
	for i := 0; !want.empty() && i < want.Rows; i++ {
		for j, w := range want.Row(i) {
			if g := got.Row(i)[j]; !(math.Abs(g-w) <= 1e-10*max(1, math.Abs(w))) {
				t.Fatalf("%s: (%d, %d) is %v, want %v", what, i, j, g, w)
			}
		}
	}
}

func TestUpdateMatchesGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, m := range []int{0, 1, 5, 6, 7, 12, 17} {
		for _, n := range []int{0, 1, 7, 8, 9, 24, 31, 265} {
			for _, k := range []int{0, 1, 3, 4, 5, 8, 259} {
				a, b, c := random(rng, m, k), random(rng, k, n), random(rng, m, n)
				want := clone(c.Matrix)
				Gonum{}.Update(want, a.Matrix, b.Matrix)
				Best().Update(c.Matrix, a.Matrix, b.Matrix)
				expect(t, fmt.Sprintf("%d×%d×%d", m, n, k), c, want)
			}
		}
	}
}

func TestSolveLowerMatchesGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, m := range []int{0, 1, 2, 5, 6, 7, 12, 13, 47, 100} {
		for _, n := range []int{0, 1, 7, 8, 9, 35} {
			l, b := random(rng, m, m), random(rng, m, n)
			for i := range m {
				copy(l.Row(i)[i:], slices.Repeat([]float64{math.NaN()}, m)) // not part of L
			}
			want := clone(b.Matrix)
			Gonum{}.SolveLower(l.Matrix, want)
			Best().SolveLower(l.Matrix, b.Matrix)
			expect(t, fmt.Sprintf("%d×%d", m, n), b, want)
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

func TestFactorMatchesGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for _, size := range [][2]int{{1, 1}, {2, 1}, {2, 2}, {8, 8}, {9, 8}, {9, 9}, {40, 7}, {33, 33}, {100, 48}, {150, 101}, {9000, 11}} {
		a := random(rng, size[0], size[1])
		want := clone(a.Matrix)
		swaps, wantSwaps := make([]int, a.Cols), make([]int, a.Cols)
		Gonum{}.Factor(want, wantSwaps)
		Best().Factor(a.Matrix, swaps)
		if !slices.Equal(swaps, wantSwaps) {
			t.Fatalf("%v: swaps are %v, want %v", size, swaps, wantSwaps)
		}
		expect(t, fmt.Sprint(size), a, want)
	}
}

func TestFactorShowsAZeroPivot(t *testing.T) {
	for _, k := range []Kernel{Best(), Gonum{}} {
		for _, zero := range []int{0, 3, 7, 8, 19} {
			a := random(rand.New(rand.NewPCG(5, 5)), 30, 20)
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
	for _, k := range []Kernel{Best(), Gonum{}} {
		name := k.Kind().String()
		run(name+"/update", 2*m*w*w, nil, func() { k.Update(c, tall, tile) })
		run(name+"/solve", w*w*w, tile.Data, func() { k.SolveLower(tile, c.RowRange(0, w)) })
		run(name+"/factor", w*w*(m-w/3), tall.Data, func() { k.Factor(c, make([]int, w)) })
	}
}
