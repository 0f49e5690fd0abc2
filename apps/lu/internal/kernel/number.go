package kernel

// This file has all that plain Go does differently for real and for complex numbers.
//
// It rounds alike on every processor. Go may fuse a multiplication with an addition,
// also within its own complex operators, unless the product is converted first.

import (
	"math"
	"unsafe"
)

// Number is an element of a matrix.
type Number interface{ float64 | complex128 }

// Parts returns the doubles in a number: 1, or 2 for a complex one.
func Parts[T Number]() int {
	var v T
	return int(unsafe.Sizeof(v)) / 8
}

// Doubles views numbers as their parts, each real one before its imaginary one.
func Doubles[T Number](v []T) []float64 { return as[float64](v) }

// as views the same memory as another kind of number.
func as[To, From Number](v []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*Parts[From]()/Parts[To]())
}

// Complex returns v as a complex number.
func Complex[T Number](v T) complex128 {
	if Parts[T]() == 1 {
		return complex(any(v).(float64), 0)
	}
	return any(v).(complex128)
}

// From is the inverse of [Complex].
func From[T Number](z complex128) T {
	if Parts[T]() == 1 {
		return any(real(z)).(T)
	}
	return any(z).(T)
}

// Abs returns the magnitude of v.
func Abs[T Number](v T) float64 { return modulus(Complex(v)) }

func modulus(z complex128) float64 {
	re, im := math.Abs(real(z)), math.Abs(imag(z))
	large, small := max(re, im), min(re, im)
	if small == 0 || large > math.MaxFloat64 {
		return large
	}
	ratio := small / large
	return float64(large * math.Sqrt(1+float64(ratio*ratio)))
}

// Magnitudes sets each element of to to the magnitude of v's.
func Magnitudes[T Number](to []float64, v []T) {
	switch v := any(v).(type) {
	case []float64:
		for i, a := range v {
			to[i] = math.Abs(a)
		}
	case []complex128:
		for i, z := range v {
			to[i] = modulus(z)
		}
	}
}

// Mul returns a·b.
func Mul[T Number](a, b T) T { return From[T](mul(Complex(a), Complex(b))) }

func mul(a, b complex128) complex128 {
	return complex(float64(real(a)*real(b))-float64(imag(a)*imag(b)), float64(real(a)*imag(b))+float64(imag(a)*real(b)))
}

// Div returns a/b.
func Div[T Number](a, b T) T {
	if Parts[T]() == 1 {
		return a / b
	}
	return From[T](div(Complex(a), Complex(b)))
}

// div is Smith's division, which squares nothing and so does not overflow needlessly.
func div(a, b complex128) complex128 {
	if math.Abs(real(b)) < math.Abs(imag(b)) {
		a, b = complex(imag(a), -real(a)), complex(imag(b), -real(b))
	}
	ratio := imag(b) / real(b)
	size := real(b) + float64(ratio*imag(b))
	return complex((real(a)+float64(ratio*imag(a)))/size, (imag(a)-float64(ratio*real(a)))/size)
}

// Dot returns the sum of the products u[i]·v[i], in order, and that of their magnitudes.
// uSizes and vSizes have the [Magnitudes] of u and v.
func Dot[T Number](u, v []T, uSizes, vSizes []float64) (sum T, size float64) {
	v, uSizes, vSizes = v[:len(u)], uSizes[:len(u)], vSizes[:len(u)]
	switch u := any(u).(type) {
	case []float64:
		var total float64
		for i, b := range any(v).([]float64) {
			total += float64(u[i] * b)
			size += float64(uSizes[i] * vSizes[i])
		}
		sum = any(total).(T)
	case []complex128:
		var total complex128
		for i, b := range any(v).([]complex128) {
			total += mul(u[i], b)
			size += float64(uSizes[i] * vSizes[i])
		}
		sum = any(total).(T)
	}
	return sum, size
}

// subtractRows subtracts each row of m from to, in order, times its factor.
func subtractRows[T Number](to, factors []T, m Of[T]) {
	switch to := any(to).(type) {
	case []float64:
		data := any(m.Data).([]float64)
		for p, factor := range any(factors).([]float64) {
			for j, x := range data[p*m.Stride:][:len(to)] {
				to[j] -= float64(factor * x)
			}
		}
	case []complex128:
		data := any(m.Data).([]complex128)
		for p, factor := range any(factors).([]complex128) {
			for j, x := range data[p*m.Stride:][:len(to)] {
				to[j] -= mul(factor, x)
			}
		}
	}
}
