package qsort

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// parseNumber reads what sort -n does: blanks, a minus, digits, a point and digits,
// each of them optional. It drops the zeros that do not count.
func parseNumber(text []byte) (negative bool, whole, fraction []byte) {
	text = text[skipBlanks(text, 0):]
	if negative = len(text) > 0 && text[0] == '-'; negative {
		text = text[1:]
	}
	whole = leadingDigits(text)
	if rest := text[len(whole):]; len(rest) > 0 && rest[0] == '.' {
		fraction = leadingDigits(rest[1:])
	}
	for len(whole) > 0 && whole[0] == '0' {
		whole = whole[1:]
	}
	for len(fraction) > 0 && fraction[len(fraction)-1] == '0' {
		fraction = fraction[:len(fraction)-1]
	}
	return negative, whole, fraction
}

func leadingDigits(s []byte) []byte {
	for i, c := range s {
		if c-'0' > 9 {
			return s[:i]
		}
	}
	return s
}

const (
	zeroMark = 0x80
	// longWhole is the first count of digits that does not fit into the first byte.
	longWhole = 0x7e
)

// appendNumber encodes the number that a text begins with, for -n.
// Zero is zeroMark. A positive number has
// the count of its digits before the point, above zeroMark, and then half a byte
// for each digit and one for the end. A negative one has all those bits flipped.
func appendNumber(key, text []byte) []byte {
	negative, whole, fraction := parseNumber(text)
	if len(whole)+len(fraction) == 0 {
		return append(key, zeroMark)
	}
	start := len(key)
	if key = append(key, zeroMark+1+byte(min(len(whole), longWhole))); len(whole) >= longWhole {
		key = binary.BigEndian.AppendUint64(key, uint64(len(whole)))
	}
	if n := len(whole) + len(fraction); n < 16 {
		packed := pack(pack(0, whole), fraction) << ((64 - 4*n) & 63)
		key = binary.BigEndian.AppendUint64(key, packed)[:len(key)+n/2+1]
	} else {
		key = appendDigits(key, whole, fraction)
	}
	if negative {
		flip(key[start:])
	}
	return key
}

// pack shifts half a byte for each digit into a word.
func pack(word uint64, digits []byte) uint64 {
	for _, c := range digits {
		word = word<<4 | uint64(c-'0'+1)
	}
	return word
}

// appendDigits is for more digits than a word holds.
func appendDigits(key, whole, fraction []byte) []byte {
	var high byte // the digit that waits for a second, if any does
	for _, digits := range [2][]byte{whole, fraction} {
		for _, c := range digits {
			if digit := c - '0' + 1; high == 0 {
				high = digit << 4
			} else {
				key, high = append(key, high|digit), 0
			}
		}
	}
	return append(key, high)
}

// appendSize encodes a size such as 1.5G, for -h. The unit counts before the number, so 2000K is below 1M.
func appendSize(key, text []byte) []byte {
	negative, whole, fraction := parseNumber(text)
	rest := bytes.TrimLeft(text, " \t-")
	rest = bytes.TrimPrefix(rest[len(leadingDigits(rest)):], []byte("."))
	rest = rest[len(leadingDigits(rest)):]
	unit := 0
	if len(rest) > 0 && len(whole)+len(fraction) > 0 {
		if unit = strings.IndexByte("KMGTPEZY", rest[0]) + 1; rest[0] == 'k' {
			unit = 1
		}
	}
	if negative {
		unit = -unit
	}
	return appendNumber(append(key, byte(zeroMark+unit)), text)
}
