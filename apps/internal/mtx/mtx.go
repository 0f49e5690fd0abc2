// Package mtx reads and writes real and complex matrices in the Matrix Market format, as
// streams: a matrix of any size takes the same memory.
package mtx

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/cmplx"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineBytes = 1 << 20
	bufferBytes  = 64 << 10
)

// entry is a number to add to the matrix, at a place that counts from 0.
type entry struct {
	row, col int64
	value    complex128
}

// Reader reads one matrix. Its errors name the file and, if it has one, the line.
type Reader struct {
	header
	name   string
	lines  *bufio.Scanner
	line   int64
	fields [][]byte

	read     int64 // stored entries so far
	row, col int64 // the place of an array's next value
	// below and above record the triangles in which entries were stored.
	below, above bool
}

// NewReader reads the header from src. name is for errors.
func NewReader(src io.Reader, name string) (*Reader, error) {
	r := &Reader{name: name}
	r.lines = bufio.NewScanner(transform.NewReader(src, unicode.BOMOverride(transform.Nop)))
	r.lines.Buffer(make([]byte, bufferBytes), maxLineBytes)
	r.lines.Split(splitLines)
	if err := r.readBanner(); err != nil {
		return nil, err
	}
	if err := r.readSize(); err != nil {
		return nil, err
	}
	r.row = r.firstRow(0)
	return r, nil
}

// Size returns the declared size, which may be far beyond any memory.
func (r *Reader) Size() (rows, cols int64) { return r.rows, r.cols }

// Complex reports whether the matrix is declared complex.
func (r *Reader) Complex() bool { return r.complex }

// Read gives add the entries that are not zero, and makes sure that the file is
// complete. Values are finite, and places count from 0. A place may come more than
// once, and the entries that a symmetric file leaves out are included.
func (r *Reader) Read(add func(row, col int, value complex128) error) error {
	parse := r.coordinateEntry
	if r.array {
		parse = r.arrayEntry
	}
	for ; r.read < r.stored; r.read++ {
		fields, err := r.nextFields()
		if errors.Is(err, io.EOF) {
			return r.truncated()
		} else if err != nil {
			return err
		}
		e, err := parse(fields)
		if err == nil && e.value != 0 {
			err = r.reflect(e, add)
		}
		if err != nil {
			return err
		}
	}
	if _, err := r.nextFields(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, r.lineError("too many entries: the header declares %d", r.stored))
	}
	return nil
}

func (r *Reader) arrayEntry(fields [][]byte) (e entry, err error) {
	switch {
	case r.complex && len(fields) != 2:
		return e, r.fieldsError(fields, "real imaginary")
	case !r.complex && len(fields) != 1:
		return e, r.lineError("expected one value a line, column after column, and found %s", quote(r.lines.Bytes()))
	}
	e.row, e.col = r.row, r.col
	if r.row++; r.row == r.rows {
		r.col++
		r.row = r.firstRow(r.col)
	}
	e.value, err = r.value(fields)
	return e, err
}

func (r *Reader) coordinateEntry(fields [][]byte) (e entry, err error) {
	want, form := 3, "row column value"
	switch {
	case r.pattern:
		want, form = 2, "row column"
	case r.complex:
		want, form = 4, "row column real imaginary"
	}
	if len(fields) != want {
		return e, r.fieldsError(fields, form)
	}
	if e.row, err = r.index(fields[0], "row", r.rows); err != nil {
		return e, err
	}
	if e.col, err = r.index(fields[1], "column", r.cols); err != nil {
		return e, err
	}
	e.value = 1
	if !r.pattern {
		e.value, err = r.value(fields[2:])
	}
	return e, err
}

// reflect gives add an entry, and then its mirror image if the matrix has one.
func (r *Reader) reflect(e entry, add func(row, col int, value complex128) error) error {
	if e.row == e.col && r.symmetry == skew {
		return r.lineError("a skew-symmetric matrix has only zeros on its diagonal")
	}
	// Rounding may have left a trace of an imaginary part, as in a computed B·Bᴴ.
	if e.row == e.col && r.symmetry == hermitian && math.Abs(imag(e.value)) > 1e-6*math.Abs(real(e.value)) {
		return r.lineError("a hermitian matrix has only real numbers on its diagonal; if this one equals its transpose, declare it symmetric")
	}
	if err := add(int(e.row), int(e.col), e.value); err != nil || e.row == e.col || r.symmetry == general {
		return err
	}
	// Either triangle will do. With both, each value would count twice.
	r.below, r.above = r.below || e.row > e.col, r.above || e.row < e.col
	if r.below && r.above {
		return r.lineError("a symmetric file stores one triangle, and this has entries in both; if it holds the whole matrix, declare it general")
	}
	switch r.symmetry {
	case skew:
		e.value = -e.value
	case hermitian:
		e.value = cmplx.Conj(e.value)
	}
	return add(int(e.col), int(e.row), e.value)
}

func (r *Reader) index(field []byte, what string, limit int64) (int64, error) {
	i, ok := parseWhole(field)
	if !ok || i < 1 || i > limit {
		return 0, r.lineError("the %s index %s is out of range: it must be a whole number from 1 to %d", what, quote(field), limit)
	}
	return i - 1, nil
}

// value reads a real part and, if there is a second field, an imaginary one.
func (r *Reader) value(fields [][]byte) (_ complex128, err error) {
	var parts [2]float64
	for i, field := range fields {
		if parts[i], err = r.part(field); err != nil {
			return 0, err
		}
	}
	return complex(parts[0], parts[1]), nil
}

func (r *Reader) part(field []byte) (float64, error) {
	v, ok := parseReal(field)
	switch {
	case !ok:
		return 0, r.lineError("the value %s is not a number like -1.5 or 2e-3", quote(field))
	case math.IsNaN(v):
		return 0, r.lineError("the value is NaN, and must be finite")
	case math.IsInf(v, 0):
		return 0, r.lineError("the value %s is infinite in double precision, and must be finite", quote(field))
	}
	return v, nil
}

// nextFields splits the next line that is neither blank nor a comment.
func (r *Reader) nextFields() ([][]byte, error) {
	for {
		line, err := r.nextLine()
		if r.fields = appendFields(r.fields[:0], line); err != nil || len(r.fields) > 0 {
			return r.fields, err
		}
	}
}

// nextLine returns [io.EOF] after the last line.
func (r *Reader) nextLine() ([]byte, error) {
	more := r.lines.Scan()
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		r.line++
		return nil, r.lineError("the line is longer than %d bytes", maxLineBytes)
	case err != nil: // the scanner still hands out the broken last line
		return nil, fmt.Errorf("%s: %w", r.name, err)
	case !more:
		return nil, io.EOF
	}
	r.line++
	return r.lines.Bytes(), nil
}

func (r *Reader) truncated() error {
	return r.lineError("the file is truncated: it ends after %d of %d entries", r.read, r.stored)
}

// fieldsError refuses an entry with too many fields or too few. In the last line, too few are a truncation.
func (r *Reader) fieldsError(fields [][]byte, form string) error {
	wrong := r.formError(form)
	if len(fields) < len(strings.Fields(form)) && !r.lines.Scan() {
		return r.truncated()
	}
	return wrong
}

func (r *Reader) formError(form string) error {
	return r.lineError("expected %q, with spaces between, and found %s", form, quote(r.lines.Bytes()))
}

func (r *Reader) lineError(format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %s", r.name, r.line, fmt.Sprintf(format, args...))
}

// WriteArray writes x, which has rows of the given length, as an array. Reading
// it gives back every bit.
func WriteArray[T float64 | complex128](w io.Writer, x []T, cols int) error {
	field := "real"
	if _, ok := any(x).([]complex128); ok {
		field = "complex"
	}
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%%%%MatrixMarket matrix array %s general\n%d %d\n", field, len(x)/cols, cols)
	for col := range cols {
		for i := col; i < len(x); i += cols {
			if z, ok := any(x[i]).(complex128); ok {
				fmt.Fprintf(out, "%.16e %.16e\n", real(z), imag(z))
			} else {
				fmt.Fprintf(out, "%.16e\n", x[i])
			}
		}
	}
	return out.Flush() // reports the first failed write too
}
