// Command gen writes the x86-64 routines of package kernel, whose tiled.go says
// what each must do. It is a module of its own so that avo is no dependency of
// phx. Run it with go generate in the kernel's folder.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	// The sums of a tile take 12 of AVX2's 16 registers, or 24 of AVX-512's 32.
	// The rest hold a row of B and elements of A.
	tileRows  = 6
	lineBytes = 64
	unroll    = 4
	leafBytes = 3 * lineBytes
	// fetchRows is how far ahead the routines for leaves ask the cache.
	fetchRows = 24
)

func main() {
	ConstraintExpr("!purego")
	multiply("multiplyAVX2", avx2)
	multiply("multiplyAVX512x32", shape{4, ZMM, VPXORQ, 1})
	// These serve narrow matrices, whose rows go by faster.
	for _, vectors := range []int{3, 2, 1} {
		multiply(fmt.Sprint("multiplyAVX512x", 8*vectors), shape{vectors, ZMM, VPXORQ, 3})
	}
	solve()
	eliminate()
	copyLeaf()
	Generate()
}

// shape says how a tile's row lies in registers.
type shape struct {
	vectors int
	vector  func() VecVirtual
	xor     func(...Op)
	// fetches is how many lines of A and of C it asks the cache for at a time.
	fetches int
}

var avx2 = shape{2, YMM, VXORPD, 1}

type row []VecVirtual

func (s shape) newRow() row {
	r := make(row, s.vectors)
	for i := range r {
		r[i] = s.vector()
	}
	return r
}

func (s shape) bytes() int { return s.vectors * int(s.vector().Size()) }

func (s shape) load(from Mem) row {
	r := s.newRow()
	for i, v := range r {
		VMOVUPD(from.Offset(i*int(v.Size())), v)
	}
	return r
}

func (r row) store(to Mem) {
	for i, v := range r {
		VMOVUPD(v, to.Offset(i*int(v.Size())))
	}
}

// rows addresses six rows of a matrix with two pointers and a stride.
type rows struct{ first, fourth, stride Register }

func rowsAt(first, stride Register) rows {
	r := rows{first, GP64(), stride}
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

func loadStride(name string) Register {
	r := Load(Param(name), GP64())
	SHLQ(U8(3), r)
	return r
}

// below returns the address that is as many rows below first as the caller asks.
func below(first, stride Register) Register {
	r := Load(Param("ahead"), GP64())
	IMULQ(stride, r)
	ADDQ(first, r)
	return r
}

// repeat emits a loop that takes step off the counter for as long as it can.
func repeat(label string, counter Register, step int, body func()) {
	CMPQ(counter, U8(step))
	JL(LabelRef(label + "_done"))
	Label(label)
	body()
	SUBQ(U8(step), counter)
	CMPQ(counter, U8(step))
	JGE(LabelRef(label))
	Label(label + "_done")
}

func multiply(name string, s shape) {
	TEXT(name, NOSPLIT, "func(k, tiles int, a *float64, lda int, b *float64, ldb, nextB int, c *float64, ldc, ahead, pace int)")
	Pragma("noescape")
	tiles := Load(Param("tiles"), GP64())
	lda, ldb, ldc := loadStride("lda"), loadStride("ldb"), loadStride("ldc")
	strip := Load(Param("b"), GP64())
	c := Load(Param("c"), GP64())
	fetchA, fetchC := below(Load(Param("a"), GP64()), lda), below(c, ldc)
	pace := Load(Param("pace"), GP64())

	Label("tile")
	sums := make([]row, tileRows)
	for i := range sums {
		sums[i] = s.newRow()
		for _, v := range sums[i] {
			s.xor(v, v, v)
		}
	}
	a, b := rowsAt(Load(Param("a"), GP64()), lda), copyOf(strip)
	addTerms := func(count int) {
		for p := range count {
			terms := s.load(Mem{Base: b})
			ADDQ(ldb, b)
			for i, sum := range sums {
				factor := s.vector()
				VBROADCASTSD(a.at(i).Offset(8*p), factor)
				for j, term := range terms {
					VFMADD231PD(term, factor, sum[j])
				}
			}
		}
		a.advance(8 * count)
	}

	k := Load(Param("k"), GP64())
	repeat("unrolled", k, unroll, func() {
		for line := range s.fetches {
			PREFETCHT0(Mem{Base: fetchA, Disp: line * lineBytes})
			PREFETCHT1(Mem{Base: fetchC, Disp: line * lineBytes})
		}
		ADDQ(pace, fetchA)
		ADDQ(pace, fetchC)
		addTerms(unroll)
	})
	repeat("rest", k, 1, func() { addTerms(1) })

	at := Mem{Base: copyOf(c)}
	for _, sum := range sums {
		r := s.load(at)
		for j, v := range r {
			VSUBPD(sum[j], v, v)
		}
		r.store(at)
		ADDQ(ldc, at.Base)
	}
	ADDQ(U32(s.bytes()), c)
	ADDQ(loadStride("nextB"), strip)
	DECQ(tiles)
	JNZ(LabelRef("tile"))
	VZEROUPPER()
	RET()
}

func copyOf(r Register) Register {
	to := GP64()
	MOVQ(r, to)
	return to
}

func solve() {
	TEXT("solveAVX2", NOSPLIT, "func(lines int, l *float64, ldl int, x *float64, ldx int)")
	Pragma("noescape")
	lines := Load(Param("lines"), GP64())
	l := rowsAt(Load(Param("l"), GP64()), loadStride("ldl"))
	x := rowsAt(Load(Param("x"), GP64()), loadStride("ldx"))

	Label("line")
	var solved []row
	for i := range tileRows {
		r := avx2.load(x.at(i))
		for p, above := range solved {
			factor := YMM()
			VBROADCASTSD(l.at(i).Offset(8*p), factor)
			VFNMADD231PD(above[0], factor, r[0])
			VFNMADD231PD(above[1], factor, r[1])
		}
		r.store(x.at(i))
		solved = append(solved, r)
	}
	x.advance(lineBytes)
	DECQ(lines)
	JNZ(LabelRef("line"))
	VZEROUPPER()
	RET()
}

func eliminate() {
	TEXT("eliminateAVX2", NOSPLIT, "func(x *float64, ldx, rows, col, next int, pivot float64, keep *[8]uint64, u *[8]float64) int")
	Pragma("noescape")
	x := Mem{Base: Load(Param("x"), GP64())}
	ldx := loadStride("ldx")
	count := Load(Param("rows"), GP64())
	col := Load(Param("col"), GP64())
	next := Load(Param("next"), GP64())
	pivot := Load(Param("pivot"), XMM())
	keep := avx2.load(Mem{Base: Load(Param("keep"), GP64())})
	u := avx2.load(Mem{Base: Load(Param("u"), GP64())})
	i, best, largest := GP64(), GP64(), GP64()
	XORQ(i, i)
	XORQ(best, best)
	XORQ(largest, largest)

	Label("row")
	PREFETCHT0(x.Offset(fetchRows * leafBytes))
	factor := YMM()
	VMOVSD(x.Idx(col, 8), factor.AsX())
	VDIVSD(pivot, factor.AsX(), factor.AsX())
	VBROADCASTSD(factor.AsX(), factor)
	r := avx2.newRow()
	for h, half := range r {
		VANDPD(x.Offset(32*h), keep[h], half)
		VFNMADD231PD(u[h], factor, half)
	}
	r.store(x)
	Comment("Without their signs, floats are ordered as their bits are.")
	size := GP64()
	MOVQ(x.Idx(next, 8), size)
	SHLQ(U8(1), size)
	CMPQ(size, largest)
	CMOVQHI(size, largest)
	CMOVQHI(i, best)
	ADDQ(ldx, x.Base)
	INCQ(i)
	CMPQ(i, count)
	JL(LabelRef("row"))

	Store(best, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

func copyLeaf() {
	TEXT("copyLeafAVX2", NOSPLIT, "func(rows int, to *float64, ldto int, from *float64, ldfrom int)")
	Pragma("noescape")
	count := Load(Param("rows"), GP64())
	to, ldto := Mem{Base: Load(Param("to"), GP64())}, loadStride("ldto")
	from, ldfrom := Mem{Base: Load(Param("from"), GP64())}, loadStride("ldfrom")
	toAhead, fromAhead := GP64(), GP64()
	IMUL3Q(U8(fetchRows), ldto, toAhead)
	IMUL3Q(U8(fetchRows), ldfrom, fromAhead)
	repeat("row", count, 1, func() {
		for offset := 0; offset < leafBytes; offset += lineBytes {
			PREFETCHT1(from.Offset(offset).Idx(fromAhead, 1))
			PREFETCHT1(to.Offset(offset).Idx(toAhead, 1))
			avx2.load(from.Offset(offset)).store(to.Offset(offset))
		}
		ADDQ(ldto, to.Base)
		ADDQ(ldfrom, from.Base)
	})
	VZEROUPPER()
	RET()
}
