// Command gen writes the AVX2 routines of package kernel. It is a module of its
// own so that avo is no dependency of phx. Run it with go generate in the
// kernel's folder.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	// A tile of 6×8 sums takes 12 of the 16 vector registers, which leaves two
	// for a row of B and two for elements of A.
	tileRows = 6
	// lineBytes is the size of a tile's row, and of a cache line.
	lineBytes = 64
	unroll    = 4
)

func main() {
	ConstraintExpr("!purego")
	update("update6", tileRows)
	update("update1", 1)
	solve6()
	eliminate()
	Generate()
}

// line is eight numbers in two registers.
type line [2]VecVirtual

func newLine() line { return line{YMM(), YMM()} }

func loadLine(from Mem) line {
	l := newLine()
	for h, half := range l {
		VMOVUPD(from.Offset(32*h), half)
	}
	return l
}

func (l line) store(to Mem) {
	for h, half := range l {
		VMOVUPD(half, to.Offset(32*h))
	}
}

// rows addresses six rows of a matrix with two pointers and a stride.
type rows struct{ first, fourth, stride Register }

func rowsAt(first, stride Register) rows {
	r := rows{GP64(), GP64(), stride}
	MOVQ(first, r.first)
	LEAQ(Mem{Base: first, Index: stride, Scale: 2}, r.fourth)
	ADDQ(stride, r.fourth)
	return r
}

func (r rows) at(i int) Mem {
	base := r.first
	if i >= 3 {
		base = r.fourth
	}
	if i%3 == 0 {
		return Mem{Base: base}
	}
	return Mem{Base: base, Index: r.stride, Scale: uint8(i % 3)}
}

func (r rows) advance(bytes int) {
	ADDQ(U32(bytes), r.first)
	ADDQ(U32(bytes), r.fourth)
}

// prefetchBelow asks for one line of each of the next six rows.
func (r rows) prefetchBelow() {
	seventh := GP64()
	LEAQ(r.at(5), seventh)
	ADDQ(r.stride, seventh)
	for range tileRows {
		PREFETCHT1(Mem{Base: seventh})
		ADDQ(r.stride, seventh)
	}
}

func loadStride(name string) Register {
	r := Load(Param(name), GP64())
	SHLQ(U8(3), r)
	return r
}

func update(name string, height int) {
	TEXT(name, NOSPLIT, "func(k, tiles int, a *float64, lda int, b, c *float64, ldc int)")
	Pragma("noescape")
	Doc(name+" subtracts A·B from a row of tiles of C, each as high as the name says",
		"and 8 wide. B is one strip of k×8 for each tile. k and tiles must be positive.")
	tiles := Load(Param("tiles"), GP64())
	lda := loadStride("lda")
	b := Load(Param("b"), GP64())
	c := rowsAt(Load(Param("c"), GP64()), loadStride("ldc"))
	ahead := Load(Param("a"), GP64())

	Label("tile")
	if height == tileRows {
		Comment("Each tile fetches its share of the A and C of the next call.")
		rowsAt(ahead, lda).prefetchBelow()
		ADDQ(U32(lineBytes), ahead)
		c.prefetchBelow()
	}
	sums := make([]line, height)
	for i := range sums {
		PREFETCHT0(c.at(i))
		sums[i] = newLine()
		for _, half := range sums[i] {
			VXORPD(half, half, half)
		}
	}
	a := rowsAt(Load(Param("a"), GP64()), lda)
	k := Load(Param("k"), GP64())
	loop := func(label, next string, steps int) {
		CMPQ(k, U8(steps))
		JL(LabelRef(next))
		Label(label)
		for p := range steps {
			row := loadLine(Mem{Base: b, Disp: p * lineBytes})
			for i, sum := range sums {
				factor := YMM()
				VBROADCASTSD(a.at(i).Offset(8*p), factor)
				VFMADD231PD(row[0], factor, sum[0])
				VFMADD231PD(row[1], factor, sum[1])
			}
		}
		a.advance(8 * steps)
		ADDQ(U32(steps*lineBytes), b)
		SUBQ(U8(steps), k)
		CMPQ(k, U8(steps))
		JGE(LabelRef(label))
		Label(next)
	}
	loop("unrolled", "rest", unroll)
	loop("single", "subtract", 1)

	for i, sum := range sums {
		row := loadLine(c.at(i))
		VSUBPD(sum[0], row[0], row[0])
		VSUBPD(sum[1], row[1], row[1])
		row.store(c.at(i))
	}
	c.advance(lineBytes)
	DECQ(tiles)
	JNZ(LabelRef("tile"))
	VZEROUPPER()
	RET()
}

func solve6() {
	TEXT("solve6", NOSPLIT, "func(l *float64, ldl int, x *float64)")
	Pragma("noescape")
	Doc("solve6 replaces the 6×8 strip X by L⁻¹·X, where L is unit lower triangular.")
	l := rowsAt(Load(Param("l"), GP64()), loadStride("ldl"))
	x := Mem{Base: Load(Param("x"), GP64())}
	var solved []line
	for i := range tileRows {
		row := loadLine(x.Offset(i * lineBytes))
		for p, above := range solved {
			factor := YMM()
			VBROADCASTSD(l.at(i).Offset(8*p), factor)
			VFNMADD231PD(above[0], factor, row[0])
			VFNMADD231PD(above[1], factor, row[1])
		}
		row.store(x.Offset(i * lineBytes))
		solved = append(solved, row)
	}
	VZEROUPPER()
	RET()
}

func eliminate() {
	TEXT("eliminate", NOSPLIT, "func(x *float64, rows, col, next int, pivot float64, keep, u *[8]float64) int")
	Pragma("noescape")
	Doc("eliminate replaces each row of the strip X by keep∘row − (row[col]/pivot)·u.",
		"It returns the first of the rows that are then largest in column next, where",
		"NaN counts as largest. rows must be positive.")
	x := Mem{Base: Load(Param("x"), GP64())}
	count := Load(Param("rows"), GP64())
	col := Load(Param("col"), GP64())
	next := Load(Param("next"), GP64())
	pivot := Load(Param("pivot"), XMM())
	keep := loadLine(Mem{Base: Load(Param("keep"), GP64())})
	u := loadLine(Mem{Base: Load(Param("u"), GP64())})
	i, best, largest := GP64(), GP64(), GP64()
	XORQ(i, i)
	XORQ(best, best)
	XORQ(largest, largest)

	Label("row")
	factor := YMM()
	VMOVSD(x.Idx(col, 8), factor.AsX())
	VDIVSD(pivot, factor.AsX(), factor.AsX())
	VBROADCASTSD(factor.AsX(), factor)
	row := newLine()
	for h, half := range row {
		VMULPD(x.Offset(32*h), keep[h], half)
		VFNMADD231PD(u[h], factor, half)
	}
	row.store(x)
	Comment("Without their signs, floats are ordered as their bits are.")
	size := GP64()
	MOVQ(x.Idx(next, 8), size)
	SHLQ(U8(1), size)
	CMPQ(size, largest)
	CMOVQHI(size, largest)
	CMOVQHI(i, best)
	ADDQ(U32(lineBytes), x.Base)
	INCQ(i)
	CMPQ(i, count)
	JL(LabelRef("row"))

	Store(best, ReturnIndex(0))
	VZEROUPPER()
	RET()
}
