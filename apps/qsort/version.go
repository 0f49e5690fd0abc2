package qsort

import "slices"

// In a version, a tilde comes before the end of a text, which comes before the letters,
// and those before all other bytes.
const (
	tildeRank = iota
	endRank
)

var versionRanks = func() (ranks [256]byte) {
	next := byte(endRank + 1)
	for _, letters := range []bool{true, false} {
		for i := range ranks {
			if c := byte(i); isLetter(c) == letters && !isDigit(c) && c != '~' {
				ranks[i], next = next, next+1
			}
		}
	}
	ranks['~'] = tildeRank
	return ranks
}()

// appendVersion encodes a version or a file's name, for -V. The empty text comes first,
// then ".", "..", and the other names with a leading point. Names compare without their
// extensions, and only then with them.
func appendVersion(key, text []byte) []byte {
	switch {
	case len(text) <= 2 && string(text) == ".."[:len(text)]:
		return append(key, byte(len(text)))
	case text[0] == '.':
		key = append(key, 3)
	default:
		key = append(key, 4)
	}
	return appendVersionParts(appendVersionParts(key, withoutExtensions(text)), text)
}

// appendVersionParts encodes a text as pairs of what is no number and a number, which may be missing and is then 0.
func appendVersionParts(key, text []byte) []byte {
	for more := true; more; more = len(text) > 0 {
		for ; len(text) > 0 && !isDigit(text[0]); text = text[1:] {
			key = append(key, versionRanks[text[0]])
		}
		digits := leadingDigits(text)
		key, text = appendNumber(append(key, endRank), digits), text[len(digits):]
	}
	return append(key, endRank)
}

// withoutExtensions cuts off any number of \.[A-Za-z~][A-Za-z0-9~]* from the end of a name.
func withoutExtensions(name []byte) []byte {
	for i, c := range slices.Backward(name) {
		switch {
		case c == '.' && i+1 < len(name) && !isDigit(name[i+1]):
			name = name[:i]
		case !isLetter(c) && !isDigit(c) && c != '~':
			return name
		}
	}
	return name
}
