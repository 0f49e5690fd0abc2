package qsort

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
)

// keyDef is one -k: which part of a line it is, and how that compares.
type keyDef struct {
	start, end bound
	// column is set if they enclose one whole field.
	column bool
	// filter, if set, replaces each byte before the text is encoded.
	filter           *[256]byte
	encode           func(key, text []byte) []byte
	reverse, numeric bool
}

// bound is a place in a line: so many fields from its start, then past any blanks if
// skipBlanks is set, and then so many bytes on. An end with no bytes is that of the next field.
type bound struct {
	fields, bytes int
	skipBlanks    bool
}

const (
	// beyond is more fields or bytes than any line has.
	beyond = math.MaxInt32 / 2
	// ignored is what a filter makes of a byte that does not count. No line has it.
	ignored = '\n'
)

var keySyntax = regexp.MustCompile(`^(\+?\d+)(?:\.(\+?\d+))?([a-zA-Z]*)(?:,(\+?\d+)(?:\.(\+?\d+))?([a-zA-Z]*))?$`)

// parseKey reads the argument of a -k. A key without modifiers gets the inherited ones.
func parseKey(text, inherited string) (k keyDef, err error) {
	m := keySyntax.FindStringSubmatch(text)
	if m == nil {
		return k, errors.New("want FIELD[.CHAR][MODIFIERS][,FIELD[.CHAR][MODIFIERS]], such as 2,2n; give each key by itself")
	}
	atStart, atEnd := m[3], m[6]
	if atStart+atEnd == "" {
		atStart, atEnd = inherited, inherited
	}
	k.start = bound{parseCount(m[1], 1) - 1, parseCount(m[2], 1) - 1, strings.Contains(atStart, "b")}
	k.end = bound{parseCount(m[4], beyond+1) - 1, parseCount(m[5], 0), strings.Contains(atEnd, "b")}
	if min(k.start.fields, k.start.bytes, k.end.fields) < 0 {
		return k, errors.New("fields and characters count from 1")
	}
	k.column = k.start == k.end && k.start == bound{fields: k.start.fields}
	return k, k.setModifiers(atStart + atEnd)
}

func parseCount(digits string, absent int) int {
	if digits == "" {
		return absent
	}
	n, _ := strconv.Atoi(digits) // one that is too large gives the largest
	return min(n, beyond)
}

// encoders has the modifiers that choose how a key compares.
var encoders = map[rune]func(key, text []byte) []byte{
	'g': appendFloat, 'h': appendSize, 'M': appendMonth, 'n': appendNumber, 'V': appendVersion,
}

func (k *keyDef) setModifiers(letters string) error {
	k.encode, k.reverse = appendText, strings.Contains(letters, "r")
	var kind rune
	for _, letter := range letters {
		switch encode := encoders[letter]; {
		case encode != nil && kind != 0 && kind != letter:
			return fmt.Errorf("-%c and -%c do not go together", kind, letter)
		case encode != nil:
			k.encode, kind = encode, letter
		case !strings.ContainsRune("bdfir", letter):
			return fmt.Errorf("%c is none of the modifiers b, d, f, g, h, i, M, n, r and V", letter)
		}
	}
	if i := strings.IndexAny(letters, "di"); i >= 0 && kind != 0 && kind != 'V' {
		return fmt.Errorf("-%c and -%c do not go together", letters[i], kind)
	}
	k.numeric = strings.ContainsAny(letters, "ghn")
	if strings.ContainsAny(letters, "dfi") {
		k.filter = newFilter(strings.Contains(letters, "d"), strings.Contains(letters, "f"), strings.Contains(letters, "i"))
	}
	return nil
}

func newFilter(dictionary, foldCase, printable bool) *[256]byte {
	var filter [256]byte
	for i := range filter {
		switch c := byte(i); {
		case dictionary && !isLetter(c) && !isDigit(c) && !isBlank(c), !dictionary && printable && (c < ' ' || c > '~'):
			filter[i] = ignored
		case foldCase:
			filter[i] = upper(c)
		default:
			filter[i] = c
		}
	}
	return &filter
}

// cut returns the key's part of a line. As in sort, a count of bytes may lead past the end of its field.
func (k *keyDef) cut(line []byte, separator string) []byte {
	if k.column && separator != "" {
		return column(line, k.start.fields, separator[0])
	}
	field := skipFields(line, 0, k.start.fields, separator)
	start := k.start.within(line, field)
	if k.end.fields == beyond {
		return line[start:]
	}
	if more := k.end.fields - k.start.fields; more >= 0 {
		field = skipFields(line, field, more, separator)
	} else {
		field = skipFields(line, 0, k.end.fields, separator)
	}
	if k.end.bytes == 0 {
		return line[start:max(start, fieldEnd(line, field, separator))]
	}
	return line[start:max(start, k.end.within(line, field))]
}

// within returns the bound's offset in a line, given that of its field.
func (b bound) within(line []byte, field int) int {
	if b.skipBlanks {
		field = skipBlanks(line, field)
	}
	return min(field+b.bytes, len(line))
}

// skipFields returns the offset of the field that comes n after the one at i.
func skipFields(line []byte, i, n int, separator string) int {
	for ; n > 0 && i < len(line); n-- {
		i = fieldEnd(line, i, separator) + len(separator)
	}
	return min(i, len(line))
}

// fieldEnd returns the end of the field at i.
func fieldEnd(line []byte, i int, separator string) int {
	if separator != "" {
		for i < len(line) && line[i] != separator[0] {
			i++
		}
		return i
	}
	for i = skipBlanks(line, i); i < len(line) && !isBlank(line[i]); {
		i++
	}
	return i
}

// column returns the field that follows n separators. It is the most common key, so it
// is found in one pass, eight bytes at a time.
func column(line []byte, n int, separator byte) []byte {
	const ones, low7 = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	start := 0
	for i := 0; i < len(line); i += 8 {
		differ := bits.ReverseBytes64(head(line[i:])) ^ ones*uint64(separator)
		// found has the top bit of each byte that does not differ.
		for found := ^(differ&low7 + low7 | differ | low7); found != 0; found &= found - 1 {
			at := min(i+bits.TrailingZeros64(found)/8, len(line)) // a NUL is also found in head's padding
			if n == 0 {
				return line[start:at]
			}
			n, start = n-1, min(at+1, len(line))
		}
	}
	if n > 0 {
		return nil
	}
	return line[start:]
}

func skipBlanks(line []byte, i int) int {
	for i < len(line) && isBlank(line[i]) {
		i++
	}
	return i
}

func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return upper(c)-'A' < 26 }

func upper(c byte) byte {
	if c-'a' < 26 {
		return c - 'a' + 'A'
	}
	return c
}
