package qsort

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Every order comes down to comparing the bytes of each line's sort key. Lines with
// equal keys stay in input order. A reverse order is the same read
// backwards, after duplicates have been left out.

// appendKey appends the sort key of a line, which lacks its newline. A numeric key
// is the line's number and then, as sort's last resort, the line itself. With Unique
// there is no last resort: lines with equal numbers are duplicates.
func (o Order) appendKey(key, line []byte) []byte {
	if o.Numeric {
		if key = appendNumber(key, line); o.Unique {
			return key
		}
	}
	return append(key, line...)
}

// parseNumber reads what sort -n does: blanks, a minus, digits, a point and digits,
// each of them optional. It drops the zeros that do not count.
func parseNumber(line []byte) (negative bool, whole, fraction []byte) {
	for len(line) > 0 && (line[0] == ' ' || line[0] == '\t') {
		line = line[1:]
	}
	if negative = len(line) > 0 && line[0] == '-'; negative {
		line = line[1:]
	}
	whole = leadingDigits(line)
	if rest := line[len(whole):]; len(rest) > 0 && rest[0] == '.' {
		fraction = bytes.TrimRight(leadingDigits(rest[1:]), "0")
	}
	return negative, bytes.TrimLeft(whole, "0"), fraction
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

// appendNumber encodes a line's number so that bytes compare as numbers do, and no
// encoding is the beginning of another. Zero is zeroMark. A positive number has
// the count of its digits before the point, above zeroMark, and then half a byte
// for each digit and one for the end. A negative one has all those bits flipped.
func appendNumber(key, line []byte) []byte {
	negative, whole, fraction := parseNumber(line)
	if len(whole)+len(fraction) == 0 {
		return append(key, zeroMark)
	}
	start := len(key)
	if key = append(key, zeroMark+1+byte(min(len(whole), longWhole))); len(whole) >= longWhole {
		key = binary.BigEndian.AppendUint64(key, uint64(len(whole)))
	}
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
	if key = append(key, high); negative {
		for i := start; i < len(key); i++ {
			key[i] = ^key[i]
		}
	}
	return key
}

// head returns the first eight bytes of a key, filled up with zeros. Where the
// heads of two keys differ, they are in the keys' order.
func head(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	if cap(key) >= 8 {
		return binary.BigEndian.Uint64(key[:8]) &^ (1<<(64-8*len(key)) - 1)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// commonPrefix counts the bytes that a and b begin with alike.
func commonPrefix(a, b []byte) int {
	size := min(len(a), len(b))
	for i := 0; i < size; i += 8 {
		if differ := head(a[i:]) ^ head(b[i:]); differ != 0 {
			return min(i+bits.LeadingZeros64(differ)/8, size)
		}
	}
	return size
}
