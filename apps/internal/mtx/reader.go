// Package mtx reads and writes real matrices in the Matrix Market format, as
// streams: a matrix of any size takes the same memory.
package mtx

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineBytes = 1 << 20
	bufferBytes  = 64 << 10
)

// Entry is a number to add to the matrix, at a place that counts from 0.
type Entry struct {
	Row, Col int64
	Value    float64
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
	// mirror is the image of the last entry, if that is still to be returned.
	mirror    Entry
	hasMirror bool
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

// Next returns the next entry, or [io.EOF] once the file has proved to be
// complete. Values are finite. A place may come more than once, and the entries
// that a symmetric file leaves out are included.
func (r *Reader) Next() (Entry, error) {
	if r.hasMirror {
		r.hasMirror = false
		return r.mirror, nil
	}
	fields, err := r.nextFields()
	switch {
	case errors.Is(err, io.EOF) && r.read < r.stored:
		return Entry{}, r.truncated()
	case err != nil:
		return Entry{}, err
	case r.read == r.stored:
		return Entry{}, r.lineError("too many entries: the header declares %d", r.stored)
	}
	var e Entry
	if r.array {
		e, err = r.arrayEntry(fields)
	} else {
		e, err = r.coordinateEntry(fields)
	}
	if err == nil && r.symmetry != general {
		err = r.reflect(e)
	}
	if err != nil {
		return Entry{}, err
	}
	r.read++
	return e, nil
}

func (r *Reader) arrayEntry(fields [][]byte) (e Entry, err error) {
	if len(fields) != 1 {
		return e, r.lineError("expected one value a line, column after column, and found %s", quote(r.lines.Bytes()))
	}
	e.Row, e.Col = r.row, r.col
	if r.row++; r.row == r.rows {
		r.col++
		r.row = r.firstRow(r.col)
	}
	e.Value, err = r.value(fields[0])
	return e, err
}

func (r *Reader) coordinateEntry(fields [][]byte) (e Entry, err error) {
	want, form := 3, "row column value"
	if r.pattern {
		want, form = 2, "row column"
	}
	if len(fields) != want {
		wrong := r.formError(form)
		if len(fields) < want && !r.lines.Scan() {
			return e, r.truncated()
		}
		return e, wrong
	}
	if e.Row, err = r.index(fields[0], "row", r.rows); err != nil {
		return e, err
	}
	if e.Col, err = r.index(fields[1], "column", r.cols); err != nil {
		return e, err
	}
	e.Value = 1
	if !r.pattern {
		e.Value, err = r.value(fields[2])
	}
	return e, err
}

// reflect queues the mirror image of an entry of a symmetric matrix.
func (r *Reader) reflect(e Entry) error {
	if e.Value == 0 {
		return nil
	}
	if e.Row == e.Col {
		if r.symmetry == skew {
			return r.lineError("a skew-symmetric matrix has only zeros on its diagonal")
		}
		return nil
	}
	// Either triangle will do. With both, each value would count twice.
	r.below, r.above = r.below || e.Row > e.Col, r.above || e.Row < e.Col
	if r.below && r.above {
		return r.lineError("a symmetric file stores one triangle, and this has entries in both; if it holds the whole matrix, declare it general")
	}
	r.mirror, r.hasMirror = Entry{e.Col, e.Row, e.Value}, true
	if r.symmetry == skew {
		r.mirror.Value = -e.Value
	}
	return nil
}

func (r *Reader) index(field []byte, what string, limit int64) (int64, error) {
	i, ok := parseWhole(field)
	if !ok || i < 1 || i > limit {
		return 0, r.lineError("the %s index %s is out of range: it must be a whole number from 1 to %d", what, quote(field), limit)
	}
	return i - 1, nil
}

func (r *Reader) value(field []byte) (float64, error) {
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
	for r.lines.Scan() {
		r.line++
		// After a failed read, the scanner still hands out the broken last line.
		if err := r.scanError(); err != nil {
			return nil, err
		}
		if r.fields = appendFields(r.fields[:0], r.lines.Bytes()); len(r.fields) > 0 {
			return r.fields, nil
		}
	}
	if err := r.scanError(); err != nil {
		return nil, err
	}
	return nil, io.EOF
}

func (r *Reader) scanError() error {
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		r.line++
		return r.lineError("the line is longer than %d bytes", maxLineBytes)
	case err != nil:
		return fmt.Errorf("%s: %w", r.name, err)
	}
	return nil
}

func (r *Reader) truncated() error {
	return r.lineError("the file is truncated: it ends after %d of %d entries", r.read, r.stored)
}

func (r *Reader) formError(form string) error {
	return r.lineError("expected %q, with spaces between, and found %s", form, quote(r.lines.Bytes()))
}

func (r *Reader) lineError(format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %s", r.name, r.line, fmt.Sprintf(format, args...))
}
