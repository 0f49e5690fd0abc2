package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// dtype is how a file stores a value.
type dtype struct {
	// A complex value has two parts, and any other has one. size is that of a part.
	parts, size int
	bigEndian   bool
	// decode reads a part that is little-endian.
	decode func([]byte) float64
}

var le = binary.LittleEndian

// decoders is indexed by NumPy's code for a type: a letter, and its size in bytes.
var decoders = map[string]func([]byte) float64{
	"f8": func(b []byte) float64 { return math.Float64frombits(le.Uint64(b)) },
	"f4": func(b []byte) float64 { return float64(math.Float32frombits(le.Uint32(b))) },
	"f2": func(b []byte) float64 { return half(le.Uint16(b)) },
	"i8": func(b []byte) float64 { return float64(int64(le.Uint64(b))) },
	"i4": func(b []byte) float64 { return float64(int32(le.Uint32(b))) },
	"i2": func(b []byte) float64 { return float64(int16(le.Uint16(b))) },
	"i1": func(b []byte) float64 { return float64(int8(b[0])) },
	"u8": func(b []byte) float64 { return float64(le.Uint64(b)) },
	"u4": func(b []byte) float64 { return float64(le.Uint32(b)) },
	"u2": func(b []byte) float64 { return float64(le.Uint16(b)) },
	"u1": func(b []byte) float64 { return float64(b[0]) },
	"b1": func(b []byte) float64 { return float64(min(b[0], 1)) },
}

// complexParts has the type of the parts of each complex type.
var complexParts = map[string]string{"c8": "f4", "c16": "f8"}

// Complex reports whether the values are complex.
func (t dtype) Complex() bool { return t.parts == 2 }

func parseDtype(descr string) (dtype, error) {
	code := strings.TrimLeft(descr, "<>|=")
	parts := 1
	if part, ok := complexParts[code]; ok {
		code, parts = part, 2
	}
	switch decode := decoders[code]; {
	case decode != nil:
		return dtype{parts, int(code[1] - '0'), descr[0] == '>', decode}, nil
	case code == "c24" || code == "c32":
		return dtype{}, errors.New("the array has complex long doubles, which would lose digits: convert it with astype(complex)")
	case strings.HasPrefix(code, "O"):
		return dtype{}, errors.New("the array has Python objects, and must have numbers: convert it with astype(float), or a sparse matrix with toarray()")
	case code == "f12" || code == "f16":
		return dtype{}, errors.New("the array has long doubles, which would lose digits: convert it with astype(float)")
	}
	return dtype{}, fmt.Errorf("the array has the dtype %.20q, and must have floats, complex numbers, integers or booleans", descr)
}

// widen converts the parts in raw, which it may change.
func (t dtype) widen(dst []float64, raw []byte) {
	for i := range dst {
		value := raw[i*t.size:][:t.size]
		if t.bigEndian {
			slices.Reverse(value)
		}
		dst[i] = t.decode(value)
	}
}

// half converts a binary16 of IEEE 754.
func half(bits uint16) (v float64) {
	switch exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff); {
	case exponent == 0:
		v = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		v = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		v = math.Inf(1)
	default:
		v = math.NaN()
	}
	if bits>>15 == 1 {
		return -v
	}
	return v
}
