package qsort

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
)

// sort -g reads numbers with strtold, and two are equal if they round to the same long
// double. A float64 would tie numbers that sort tells apart, such as times in nanoseconds,
// so this file rounds to the long double of x86, on every processor.

// The classes of what -g compares, in their order.
const (
	classNoNumber = iota
	classNaN
	classNegative
	classZero
	classPositive
)

// longDouble is the magnitude of a number in the 80-bit format. It orders as its fields do.
type longDouble struct {
	exponent uint16
	mantissa uint64
}

const (
	// A normal number is mantissa × 2^(exponent - exponentBias), with the mantissa's top bit set.
	exponentBias = 16383 + 63
	maxExponent  = 1<<15 - 1
	// exactDigits is more than any tie between two long doubles has. Of later digits, it
	// matters only whether they are all zero.
	exactDigits = 12000
)

var infinity = longDouble{exponent: maxExponent}

// appendFloat encodes the floating-point number that a text begins with, for -g.
func appendFloat(key, text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || '\t' <= text[0] && text[0] <= '\r') {
		text = text[1:]
	}
	negative, text := cutSign(text)
	var x longDouble
	switch n, ok := parseNumeral(text); {
	case ok:
		x = n.round()
	case hasWord(text, "inf"):
		x = infinity
	case hasWord(text, "nan") && negative:
		return append(key, classNaN, 1)
	case hasWord(text, "nan"):
		return append(key, classNaN, 0)
	default:
		return append(key, classNoNumber)
	}
	class := byte(classPositive)
	if x == (longDouble{}) {
		return append(key, classZero)
	} else if negative {
		class, x = classNegative, longDouble{^x.exponent, ^x.mantissa}
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(append(key, class), x.exponent), x.mantissa)
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// hasWord reports whether text begins with word, in either case.
func hasWord(text []byte, word string) bool {
	return len(text) >= len(word) && bytes.EqualFold(text[:len(word)], []byte(word))
}

// numeral is a number as it is written, without its sign. The exponent is one of 10, or with hex one of 2.
type numeral struct {
	whole, fraction []byte
	exponent        int64
	hex             bool
}

// parseNumeral reports whether text begins with a numeral. A 0x without digits is 0.
func parseNumeral(text []byte) (n numeral, ok bool) {
	digits, mark := leadingDigits, byte('E')
	if n.hex = len(text) > 1 && text[0] == '0' && upper(text[1]) == 'X'; n.hex {
		digits, mark, text = leadingHexDigits, 'P', text[2:]
	}
	n.whole = digits(text)
	if text = text[len(n.whole):]; len(text) > 0 && text[0] == '.' {
		n.fraction = digits(text[1:])
		text = text[1+len(n.fraction):]
	}
	if len(text) > 0 && upper(text[0]) == mark {
		negative, rest := cutSign(text[1:])
		for _, c := range leadingDigits(rest) {
			n.exponent = min(10*n.exponent+int64(c-'0'), 1<<40) // which no line's digits make up for
		}
		if negative {
			n.exponent = -n.exponent
		}
	}
	return n, n.hex || len(n.whole)+len(n.fraction) > 0
}

func leadingHexDigits(text []byte) []byte {
	return text[:len(text)-len(bytes.TrimLeft(text, "0123456789abcdefABCDEF"))]
}

// powersOf5 has those that fit into 63 bits.
var powersOf5 = func() (powers [28]uint64) {
	powers[0] = 1
	for i := range powers[1:] {
		powers[i+1] = 5 * powers[i]
	}
	return powers
}()

// round returns the nearest long double. For most numerals, 128 bits are enough to find it.
func (n numeral) round() longDouble {
	scale := n.exponent - int64(len(n.fraction))
	if n.hex || max(scale, -scale) >= int64(len(powersOf5)) {
		return n.roundBig()
	}
	var w uint64
	for _, digits := range [2][]byte{n.whole, n.fraction} {
		for _, c := range digits {
			if w >= 1e18 {
				return n.roundBig()
			}
			w = 10*w + uint64(c-'0')
		}
	}
	if w == 0 {
		return longDouble{}
	}
	// The number is w × 5^scale × 2^scale. It becomes (high + low/2^64) × 2^exponent.
	power := powersOf5[max(scale, -scale)]
	wShift, powerShift := bits.LeadingZeros64(w), bits.LeadingZeros64(power)
	w, power = w<<wShift, power<<powerShift
	var high, low uint64
	exponent := int(scale) - wShift
	if scale >= 0 {
		high, low = bits.Mul64(w, power)
		exponent += 64 - powerShift
	} else {
		var rest uint64
		high, rest = bits.Div64(w>>1, w<<63, power)
		low, rest = bits.Div64(rest, 0, power)
		low |= min(rest, 1) // so that it is not taken for a tie
		exponent += powerShift - 63
	}
	if high < 1<<63 {
		high, low, exponent = high<<1|low>>63, low<<1, exponent-1
	}
	if low > 1<<63 || low == 1<<63 && high%2 == 1 {
		if high++; high == 0 {
			high, exponent = 1<<63, exponent+1
		}
	}
	return longDouble{uint16(exponent + exponentBias), high}
}

// roundBig is round for any numeral.
func (n numeral) roundBig() longDouble {
	digits := bytes.TrimLeft(append(bytes.Clone(n.whole), n.fraction...), "0")
	places := int64(len(digits) - len(n.fraction)) // before the point
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 0 {
		return longDouble{}
	} else if len(digits) > exactDigits {
		digits = append(digits[:exactDigits], '1')
	}
	// The number is digits × radix^scale. log2 is near enough to tell one that is far out of range.
	base, radix, scale, log2 := 10, int64(10), n.exponent+places-int64(len(digits)), (n.exponent+places)*10/3
	if n.hex {
		base, radix, scale, log2 = 16, 2, n.exponent+4*(places-int64(len(digits))), n.exponent+4*places
	}
	if log2 > 17000 {
		return infinity
	} else if log2 < -17000 {
		return longDouble{}
	}
	numerator, _ := new(big.Int).SetString(string(digits), base) // they are all digits
	power, denominator := new(big.Int).Exp(big.NewInt(radix), big.NewInt(max(scale, -scale)), nil), big.NewInt(1)
	if scale >= 0 {
		numerator.Mul(numerator, power)
	} else {
		denominator = power
	}
	exponent, mantissa := divide(numerator, denominator)
	switch {
	case exponent >= maxExponent:
		return infinity
	case exponent > 0:
		return longDouble{uint16(exponent), mantissa}
	}
	// A subnormal number has fewer bits. It rounds as it does on top of the least normal one.
	numerator.Lsh(numerator, exponentBias-64).Add(numerator, denominator)
	if exponent, mantissa = divide(numerator, denominator); exponent > exponentBias-63 {
		return longDouble{1, mantissa}
	}
	return longDouble{0, mantissa - 1<<63}
}

// divide returns a quotient as a normal long double, whose exponent may be out of range.
func divide(numerator, denominator *big.Int) (exponent int, mantissa uint64) {
	q := new(big.Float).SetPrec(64).Quo(new(big.Float).SetInt(numerator), new(big.Float).SetInt(denominator))
	exponent = q.MantExp(q) - 64
	mantissa, _ = q.SetMantExp(q, 64).Uint64()
	return exponent + exponentBias, mantissa
}
