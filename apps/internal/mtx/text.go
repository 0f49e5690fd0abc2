package mtx

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// splitLines is a bufio.SplitFunc for lines that end in LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		switch {
		case c > '\r':
		case c == '\r' && i+1 == len(data) && !atEOF:
			return 0, nil, nil // an LF may follow
		case c == '\r' && i+1 < len(data) && data[i+1] == '\n':
			return i + 2, data[:i], nil
		case c == '\r' || c == '\n':
			return i + 1, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// appendFields appends the words of a line, up to a comment.
func appendFields(fields [][]byte, line []byte) [][]byte {
	for field := range bytes.FieldsSeq(line) {
		if field[0] == '%' {
			break
		}
		fields = append(fields, field)
	}
	return fields
}

// parseWhole reads an integer, also one that was printed as a real number.
func parseWhole(field []byte) (int64, bool) {
	if i, err := strconv.ParseInt(string(field), 10, 64); err == nil {
		return i, true
	}
	v, ok := parseReal(field)
	return int64(v), ok && v == math.Trunc(v) && math.Abs(v) < 1<<63
}

// parseReal reads a number as C or Fortran prints it. An overflow gives ±Inf.
func parseReal(field []byte) (float64, bool) {
	var room [40]byte
	text := room[:0]
	point := false
	for i, c := range field {
		switch c {
		case 'D', 'd':
			c = 'e'
		case '.':
			point = true
		case '+', '-':
			// Fortran drops the letter before three digits: 1.5-300.
			if point && i == len(field)-4 && '0' <= field[i-1] && field[i-1] <= '9' {
				text = append(text, 'e')
			}
		case 'x', 'X', '_':
			return 0, false // only Go reads these
		}
		text = append(text, c)
	}
	v, err := strconv.ParseFloat(string(text), 64)
	return v, err == nil || errors.Is(err, strconv.ErrRange)
}

// quote shows a piece of the file in an error, cut short and safe to print.
func quote[T string | []byte](text T) string {
	const most = 60
	if len(text) > most {
		return strconv.Quote(string(text[:most])) + "..."
	}
	return strconv.Quote(string(text))
}
