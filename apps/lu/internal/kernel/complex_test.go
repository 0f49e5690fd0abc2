package kernel

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomComplex returns a matrix with NaNs between its rows.
func randomComplex(rng *rand.Rand, rows, cols int) complexMatrix {
	m := Dense(slices.Repeat([]complex128{cmplx.NaN()}, rows*(cols+1)), cols+1)
	m.Cols = cols
	for i := range rows {
		for j := range cols {
			m.Row(i)[j] = complex(rng.Float64()-0.5, rng.Float64()-0.5)
		}
	}
	return m
}

// eachComplexKernel has each kernel do an operation to a copy of m, and checks its
// result. Those in assembly must also give the twin's bits.
func eachComplexKernel(t *testing.T, m complexMatrix, op func(Arithmetic[complex128], complexMatrix), wrong func(result complexMatrix, i, j int) complex128) {
	t.Helper()
	var exact []float64
	for _, k := range append([]Kernel{twin}, kernels()...) {
		result := m
		result.Data = slices.Clone(m.Data)
		op(For[complex128](k), result)
		for i := range m.Rows {
			for j := range m.Cols {
				if off := cmplx.Abs(wrong(result, i, j)); !(off < 1e-11) {
					t.Fatalf("%v, %d×%d: element (%d, %d) is off by %v", k.Kind(), m.Rows, m.Cols, i, j, off)
				}
			}
		}
		if k == twin {
			exact = Doubles(result.Data)
		}
		same := func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
		if k != (Gonum{}) && !slices.EqualFunc(Doubles(result.Data), exact, same) {
			t.Fatalf("%v, %d×%d: the bits differ from the twin's", k.Kind(), m.Rows, m.Cols)
		}
	}
}

// product returns element (i, j) of A·B, from the first terms alone.
func product(a, b complexMatrix, i, j, terms int) (sum complex128) {
	for p := range terms {
		sum += a.Row(i)[p] * b.Row(p)[j]
	}
	return sum
}

func TestComplexUpdate(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, size := range [][3]int{{1, 1, 1}, {6, 4, 3}, {7, 5, 2}, {13, 16, 24}, {12, 131, 129}} {
		a, b, c := randomComplex(rng, size[0], size[2]), randomComplex(rng, size[2], size[1]), randomComplex(rng, size[0], size[1])
		eachComplexKernel(t, c, func(k Arithmetic[complex128], c complexMatrix) { k.Update(c, a, b) },
			func(got complexMatrix, i, j int) complex128 {
				return got.Row(i)[j] + product(a, b, i, j, a.Cols) - c.Row(i)[j]
			})
	}
}

func TestComplexSolvesMultiplyBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, size := range [][2]int{{1, 1}, {2, 9}, {3, 8}, {7, 1}, {24, 33}} {
		a, b := randomComplex(rng, size[0], size[0]), randomComplex(rng, size[0], size[1])
		for i := range a.Rows {
			a.Row(i)[i] += 2i
		}
		eachComplexKernel(t, b, func(k Arithmetic[complex128], b complexMatrix) { k.SolveLower(a, b) },
			func(x complexMatrix, i, j int) complex128 { return product(a, x, i, j, i) + x.Row(i)[j] - b.Row(i)[j] })
		eachComplexKernel(t, b, func(_ Arithmetic[complex128], b complexMatrix) { SolveUpper(a, b) },
			func(x complexMatrix, i, j int) complex128 {
				return product(a, x, i, j, a.Cols) - product(a, x, i, j, i) - b.Row(i)[j]
			})
	}
}

func TestComplexFactorMultipliesBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, size := range [][2]int{{1, 1}, {2, 2}, {4, 4}, {5, 5}, {30, 3}, {13, 13}, {70, 50}, {120, 96}} {
		a, swaps := randomComplex(rng, size[0], size[1]), make([]int, size[1])
		var origin []int
		eachComplexKernel(t, a, func(k Arithmetic[complex128], a complexMatrix) {
			k.Factor(a, swaps)
			origin = origin[:0]
			for i := range a.Rows {
				origin = append(origin, i)
			}
			for i, j := range swaps {
				origin[i], origin[j] = origin[j], origin[i]
			}
		}, func(lu complexMatrix, i, j int) complex128 {
			if i <= j {
				return product(lu, lu, i, j, i) + lu.Row(i)[j] - a.Row(origin[i])[j]
			}
			if cmplx.Abs(lu.Row(i)[j]) > math.Sqrt2 {
				t.Fatalf("%v: the pivot of column %d is not the largest", size, j)
			}
			return product(lu, lu, i, j, j+1) - a.Row(origin[i])[j]
		})
	}
}

func TestComplexNumbersAtTheEndsOfTheRange(t *testing.T) {
	for _, size := range []complex128{0x1p-1060, 1, 0x1p1020} {
		a := Dense([]complex128{(1 + 2i) * size, (3 - 4i) * size}, 1)
		if got := Abs(a.Data[1]); got != 5*real(size) {
			t.Errorf("the magnitude of %v is %v", a.Data[1], got)
		}
		if For[complex128](Best()).Factor(a, []int{0}); !(cmplx.Abs(a.Data[1]-(-0.2+0.4i)) < 1e-3) {
			t.Errorf("at the size %v, the multiplier is %v", size, a.Data[1])
		}
	}
}

func BenchmarkComplexKernel(b *testing.B) {
	const m, w = 3072, 96
	rng, k := rand.New(rand.NewPCG(6, 6)), For[complex128](Best())
	tall, tile, c := Zeros[complex128](m, w), Zeros[complex128](w, w), Zeros[complex128](m, w)
	tall.fill(randomComplex(rng, m, w))
	tile.fill(randomComplex(rng, w, w))
	run := func(name string, flops float64, reset []complex128, op func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				copy(c.Data, reset)
				op()
			}
			b.ReportMetric(4*flops*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
	run("update", 2*m*w*w, nil, func() { k.Update(c, tall, tile) })
	run("solve", w*w*w, tile.Data, func() { k.SolveLower(tile, c.RowRange(0, w)) })
	run("factor", w*w*(m-w/3), tall.Data, func() { k.Factor(c, make([]int, w)) })
}
