package kernel

import (
	"math"
	"unsafe"
)

// twin has the routines in plain Go. Every kernel in assembly must give its bits.
var twin = &tiled{0, []multiplier{{lineWidth, multiplyGo}}, solveGo, eliminateGo, copyLeafGo}

func at(m *float64, stride, i, j int) *float64 {
	return (*float64)(unsafe.Add(unsafe.Pointer(m), 8*(i*stride+j)))
}

func multiplyGo(k, tiles int, a *float64, lda int, b *float64, ldb, nextB int, c *float64, ldc, _, _ int) {
	for i := range tileRows {
		for j := range tiles * lineWidth {
			var sum float64
			for p := range k {
				sum = math.FMA(*at(a, lda, i, p), *at(b, ldb, p, j/lineWidth*nextB+j%lineWidth), sum)
			}
			*at(c, ldc, i, j) -= sum
		}
	}
}

func solveGo(lines int, l *float64, ldl int, x *float64, ldx int) {
	for i := range tileRows {
		for j := range lines * lineWidth {
			for p := range i {
				*at(x, ldx, i, j) = math.FMA(-*at(l, ldl, i, p), *at(x, ldx, p, j), *at(x, ldx, i, j))
			}
		}
	}
}

func eliminateGo(x *float64, ldx, rows, col, next int, pivot float64, keep *[lineWidth]uint64, u *[lineWidth]float64) (best int) {
	size := func(i int) uint64 { return math.Float64bits(*at(x, ldx, i, next)) << 1 }
	for i := range rows {
		factor := *at(x, ldx, i, col) / pivot
		for j := range lineWidth {
			kept := math.Float64frombits(math.Float64bits(*at(x, ldx, i, j)) & keep[j])
			*at(x, ldx, i, j) = math.FMA(-factor, u[j], kept)
		}
		if size(i) > size(best) {
			best = i
		}
	}
	return best
}

func copyLeafGo(rows int, to *float64, ldto int, from *float64, ldfrom int) {
	for i := range rows {
		copy(unsafe.Slice(at(to, ldto, i, 0), leafWidth), unsafe.Slice(at(from, ldfrom, i, 0), leafWidth))
	}
}
