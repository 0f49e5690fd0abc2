//go:build !purego

// The NEON routines of a tiled kernel; tiled.go says what each must do. A line of
// eight numbers takes four registers. The assembler has no plain subtraction of
// vectors of floats, so x − y is written as x − y·1, which rounds the same.

#include "textflag.h"

#define ZERO(r0, r1, r2, r3) \
	VEOR r0.B16, r0.B16, r0.B16; \
	VEOR r1.B16, r1.B16, r1.B16; \
	VEOR r2.B16, r2.B16, r2.B16; \
	VEOR r3.B16, r3.B16, r3.B16

// TERM adds the next element of a row of A, times the line of B in V24–V27, to
// the sums s. f is a register for the element.
#define TERM(row, f, s0, s1, s2, s3) \
	VLD1R.P 8(row), [f.D2]; \
	VFMLA   V24.D2, f.D2, s0.D2; \
	VFMLA   V25.D2, f.D2, s1.D2; \
	VFMLA   V26.D2, f.D2, s2.D2; \
	VFMLA   V27.D2, f.D2, s3.D2

// LESS subtracts the line y, times V28, from the line x.
#define LESS(x0, x1, x2, x3, y0, y1, y2, y3) \
	VFMLS y0.D2, V28.D2, x0.D2; \
	VFMLS y1.D2, V28.D2, x1.D2; \
	VFMLS y2.D2, V28.D2, x2.D2; \
	VFMLS y3.D2, V28.D2, x3.D2

// SUBTRACT takes the sums s from the line of C at R10, and goes down a row.
#define SUBTRACT(s0, s1, s2, s3) \
	VLD1 (R10), [V24.D2, V25.D2, V26.D2, V27.D2]; \
	LESS(V24, V25, V26, V27, s0, s1, s2, s3); \
	VST1 [V24.D2, V25.D2, V26.D2, V27.D2], (R10); \
	ADD  R8, R10

// func multiplyNEON(k, tiles int, a *float64, lda int, b *float64, ldb, nextB int, c *float64, ldc, ahead, pace int)
TEXT ·multiplyNEON(SB), NOSPLIT, $0-88
	MOVD k+0(FP), R0
	MOVD tiles+8(FP), R1
	MOVD a+16(FP), R2
	MOVD lda+24(FP), R3
	MOVD b+32(FP), R4
	MOVD ldb+40(FP), R5
	MOVD nextB+48(FP), R6
	MOVD c+56(FP), R7
	MOVD ldc+64(FP), R8
	MOVD ahead+72(FP), R9
	LSL  $3, R3
	LSL  $3, R5
	LSL  $3, R8
	MOVD pace+80(FP), R22
	MADD R3, R2, R9, R19 // the A to fetch
	MADD R8, R7, R9, R9  // the C to fetch

tile:
	ZERO(V0, V1, V2, V3)
	ZERO(V4, V5, V6, V7)
	ZERO(V8, V9, V10, V11)
	ZERO(V12, V13, V14, V15)
	ZERO(V16, V17, V18, V19)
	ZERO(V20, V21, V22, V23)
	MOVD R2, R10 // R10–R15 go along the rows of A
	ADD  R3, R10, R11
	ADD  R3, R11, R12
	ADD  R3, R12, R13
	ADD  R3, R13, R14
	ADD  R3, R14, R15
	MOVD R4, R20 // goes down B
	MOVD R0, R21

term:
	TST  $3, R21
	BNE  fetched
	PRFM (R19), PLDL1KEEP
	PRFM (R9), PLDL2KEEP
	ADD  R22, R19
	ADD  R22, R9

fetched:
	VLD1 (R20), [V24.D2, V25.D2, V26.D2, V27.D2]
	ADD  R5, R20
	TERM(R10, V28, V0, V1, V2, V3)
	TERM(R11, V29, V4, V5, V6, V7)
	TERM(R12, V30, V8, V9, V10, V11)
	TERM(R13, V31, V12, V13, V14, V15)
	TERM(R14, V28, V16, V17, V18, V19)
	TERM(R15, V29, V20, V21, V22, V23)
	SUB  $1, R21
	CBNZ R21, term

	FMOVD $1.0, F28
	VDUP  V28.D[0], V28.D2
	MOVD  R7, R10
	SUBTRACT(V0, V1, V2, V3)
	SUBTRACT(V4, V5, V6, V7)
	SUBTRACT(V8, V9, V10, V11)
	SUBTRACT(V12, V13, V14, V15)
	SUBTRACT(V16, V17, V18, V19)
	SUBTRACT(V20, V21, V22, V23)
	ADD   R6<<3, R4
	ADD   $64, R7
	SUB   $1, R1
	CBNZ  R1, tile
	RET

// BEGIN loads the next row of X into V24–V27, and points R7 at its row of L.
#define BEGIN \
	ADD  R4, R5; \
	ADD  R2, R6; \
	MOVD R6, R7; \
	VLD1 (R5), [V24.D2, V25.D2, V26.D2, V27.D2]

// ABOVE takes the solved row y out of it, by the next element of L.
#define ABOVE(y0, y1, y2, y3) \
	VLD1R.P 8(R7), [V28.D2]; \
	LESS(V24, V25, V26, V27, y0, y1, y2, y3)

// END stores the row, and keeps it in y.
#define END(y0, y1, y2, y3) \
	VST1 [V24.D2, V25.D2, V26.D2, V27.D2], (R5); \
	VMOV V24.B16, y0.B16; \
	VMOV V25.B16, y1.B16; \
	VMOV V26.B16, y2.B16; \
	VMOV V27.B16, y3.B16

#define ABOVE1 ABOVE(V0, V1, V2, V3)
#define ABOVE2 ABOVE1; ABOVE(V4, V5, V6, V7)
#define ABOVE3 ABOVE2; ABOVE(V8, V9, V10, V11)
#define ABOVE4 ABOVE3; ABOVE(V12, V13, V14, V15)
#define ABOVE5 ABOVE4; ABOVE(V16, V17, V18, V19)

// func solveNEON(lines int, l *float64, ldl int, x *float64, ldx int)
TEXT ·solveNEON(SB), NOSPLIT, $0-40
	MOVD lines+0(FP), R0
	MOVD l+8(FP), R1
	MOVD ldl+16(FP), R2
	MOVD x+24(FP), R3
	MOVD ldx+32(FP), R4
	LSL  $3, R2
	LSL  $3, R4

line:
	MOVD R3, R5 // goes down X
	MOVD R1, R6 // goes down L
	VLD1 (R5), [V0.D2, V1.D2, V2.D2, V3.D2]
	BEGIN; ABOVE1; END(V4, V5, V6, V7)
	BEGIN; ABOVE2; END(V8, V9, V10, V11)
	BEGIN; ABOVE3; END(V12, V13, V14, V15)
	BEGIN; ABOVE4; END(V16, V17, V18, V19)
	BEGIN; ABOVE5; END(V20, V21, V22, V23)
	ADD  $64, R3
	SUB  $1, R0
	CBNZ R0, line
	RET

// func eliminateNEON(x *float64, ldx, rows, col, next int, pivot float64, keep *[8]uint64, u *[8]float64) int
TEXT ·eliminateNEON(SB), NOSPLIT, $0-72
	MOVD  x+0(FP), R0
	MOVD  ldx+8(FP), R8
	MOVD  rows+16(FP), R1
	MOVD  col+24(FP), R2
	MOVD  next+32(FP), R3
	FMOVD pivot+40(FP), F29
	MOVD  keep+48(FP), R4
	VLD1  (R4), [V4.D2, V5.D2, V6.D2, V7.D2]
	MOVD  u+56(FP), R4
	VLD1  (R4), [V8.D2, V9.D2, V10.D2, V11.D2]
	MOVD  ZR, R4 // the row
	MOVD  ZR, R5 // the best row
	MOVD  ZR, R6 // its size

row:
	FMOVD (R0)(R2<<3), F28
	FDIVD F29, F28
	VDUP  V28.D[0], V28.D2
	VLD1  (R0), [V0.D2, V1.D2, V2.D2, V3.D2]
	VAND  V4.B16, V0.B16, V0.B16
	VAND  V5.B16, V1.B16, V1.B16
	VAND  V6.B16, V2.B16, V2.B16
	VAND  V7.B16, V3.B16, V3.B16
	LESS(V0, V1, V2, V3, V8, V9, V10, V11)
	VST1  [V0.D2, V1.D2, V2.D2, V3.D2], (R0)

	// Without their signs, floats are ordered as their bits are.
	MOVD (R0)(R3<<3), R7
	LSL  $1, R7
	CMP  R6, R7
	CSEL HI, R7, R6, R6
	CSEL HI, R4, R5, R5
	ADD  R8<<3, R0
	ADD  $1, R4
	CMP  R1, R4
	BLT  row

	MOVD R5, ret+64(FP)
	RET

// LINE copies the next line of a row, and asks for the same line further down.
#define LINE \
	ADD    R5, R7, R9; \
	ADD    R6, R8, R10; \
	PRFM   (R9), PSTL2KEEP; \
	PRFM   (R10), PLDL2KEEP; \
	VLD1.P 64(R8), [V0.D2, V1.D2, V2.D2, V3.D2]; \
	VST1.P [V0.D2, V1.D2, V2.D2, V3.D2], 64(R7)

// func copyLeafNEON(rows int, to *float64, ldto int, from *float64, ldfrom int)
TEXT ·copyLeafNEON(SB), NOSPLIT, $0-40
	MOVD rows+0(FP), R0
	MOVD to+8(FP), R1
	MOVD ldto+16(FP), R2
	MOVD from+24(FP), R3
	MOVD ldfrom+32(FP), R4
	LSL  $7, R2, R5 // 16 rows
	LSL  $7, R4, R6

row:
	MOVD R1, R7
	MOVD R3, R8
	LINE; LINE; LINE
	ADD  R2<<3, R1
	ADD  R4<<3, R3
	SUB  $1, R0
	CBNZ R0, row
	RET
