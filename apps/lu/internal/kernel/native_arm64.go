//go:build !purego

package kernel

// native returns the NEON kernel, which every arm64 processor runs.
func native() []*tiled {
	return []*tiled{{kindNEON, []multiplier{{8, multiplyNEON}}, solveNEON, eliminateNEON, copyLeafNEON}}
}

//go:noescape
func multiplyNEON(k, tiles int, a *float64, lda int, b *float64, ldb, nextB int, c *float64, ldc, ahead, pace int)

//go:noescape
func solveNEON(lines int, l *float64, ldl int, x *float64, ldx int)

//go:noescape
func eliminateNEON(x *float64, ldx, rows, col, next int, pivot float64, keep *[8]uint64, u *[8]float64) int

//go:noescape
func copyLeafNEON(rows int, to *float64, ldto int, from *float64, ldfrom int)
