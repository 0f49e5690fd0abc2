package qsort

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A collation is an [Order] in the form that cells work with. It turns each line into
// a sort key, so that every order comes down to comparing bytes. Lines with equal sort
// keys stay in input order.
//
// A sort key has an encoding of each of the order's keys in turn. No encoding is the
// beginning of another of its kind, so a later key decides only where the earlier ones
// are equal, and flipping an encoding's bits reverses its order. Checkpoints hold pivots,
// so the encodings are part of the format.
type collation struct {
	order Order
	keys  []keyDef
	// lastResort ends the sort key with the line itself.
	lastResort bool
	// backwards reads the sorted lines from the last to the first, after duplicates
	// have been left out. That reverses the last resort at no cost.
	backwards bool
}

// appendKey appends the sort key of a line, which lacks its newline.
func (c *collation) appendKey(key, line []byte) []byte {
	for i := range c.keys {
		k, start := &c.keys[i], len(key)
		if key = k.appendEncoded(key, k.cut(line, c.order.Separator)); k.reverse != c.backwards {
			flip(key[start:])
		}
	}
	if c.lastResort {
		key = append(key, line...)
	}
	return key
}

// appendEncoded appends the encoding of the key's part of a line.
func (k *keyDef) appendEncoded(key, text []byte) []byte {
	if k.filter == nil {
		return k.encode(key, text)
	}
	// The filtered text lies behind the sort key until its encoding takes its place.
	start := len(key)
	for _, c := range text {
		if c = k.filter[c]; c != ignored {
			key = append(key, c)
		}
	}
	end := len(key)
	key = k.encode(key, key[start:end])
	return append(key[:start], key[end:]...)
}

// appendText encodes bytes that compare as they are, and ends them with a zero. The
// bytes below the newline, which no line has, move up by one to make room for that.
func appendText(key, text []byte) []byte {
	start := len(key)
	key = append(key, text...)
	for i, c := range text {
		if c < '\n' {
			key[start+i]++
		}
	}
	return append(key, 0)
}

var months = []string{"JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"}

// appendMonth encodes the month that a text begins with, for -M. Any other text comes before January.
func appendMonth(key, text []byte) []byte {
	var name [3]byte
	copy(name[:], text[skipBlanks(text, 0):])
	for i, c := range name {
		name[i] = upper(c)
	}
	return append(key, byte(slices.Index(months, string(name[:]))+1))
}

func flip(encoding []byte) {
	for i, c := range encoding {
		encoding[i] = ^c
	}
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
