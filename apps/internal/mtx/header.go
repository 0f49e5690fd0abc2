package mtx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

type symmetry uint8

const (
	general symmetry = iota
	symmetric
	skew
	hermitian
)

// header is what the banner and the size line declare.
type header struct {
	rows, cols int64
	// stored is the number of entries in the file, without their mirror images.
	stored   int64
	array    bool
	pattern  bool
	complex  bool
	symmetry symmetry
}

const bannerExample = `"%%MatrixMarket matrix coordinate real general"`

func (r *Reader) readBanner() error {
	line, err := r.nextLine()
	for err == nil && len(bytes.TrimSpace(line)) == 0 {
		line, err = r.nextLine()
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: the file is empty", r.name)
	} else if err != nil {
		return err
	}
	words := strings.Fields(strings.ToLower(strings.TrimLeft(string(bytes.TrimSpace(line)), "%")))
	if len(words) == 0 || words[0] != "matrixmarket" {
		return r.lineError("not a Matrix Market file: it must begin with a line like %s", bannerExample)
	}
	if len(words) != 5 {
		return r.lineError("the banner must have five words, like %s", bannerExample)
	}
	object, format, field, shape := words[1], words[2], words[3], words[4]
	if object != "matrix" {
		return r.lineError("the object is %s, and must be matrix", quote(object))
	}

	switch format {
	case "coordinate":
	case "array":
		r.array = true
	default:
		return r.lineError("the format is %s, and must be coordinate or array", quote(format))
	}
	switch field {
	case "real", "double", "integer", "unsigned-integer": // the last is SciPy's
	case "pattern":
		if r.array {
			return r.lineError("an array cannot be a pattern")
		}
		r.pattern = true
	case "complex":
		r.complex = true
	default:
		return r.lineError("the field is %s, and must be real, complex, integer or pattern", quote(field))
	}
	switch shape {
	case "general":
	case "symmetric":
		r.symmetry = symmetric
	case "hermitian":
		r.symmetry = hermitian
	case "skew-symmetric":
		r.symmetry = skew
	default:
		return r.lineError("the symmetry is %s, and must be general, symmetric, skew-symmetric or hermitian", quote(shape))
	}
	return nil
}

func (r *Reader) readSize() error {
	fields, err := r.nextFields()
	if errors.Is(err, io.EOF) {
		return r.lineError("the file is truncated: it ends before the matrix's size")
	} else if err != nil {
		return err
	}
	sizes, form := []*int64{&r.rows, &r.cols, &r.stored}, "rows columns entries"
	if r.array {
		sizes, form = sizes[:2], "rows columns"
	}
	if len(fields) != len(sizes) {
		return r.formError(form)
	}
	for i, size := range sizes {
		var ok bool
		if *size, ok = parseWhole(fields[i]); !ok || *size < 0 {
			return r.lineError("the size %s is not a whole number from 0 to 2^63", quote(fields[i]))
		}
	}
	if r.symmetry != general && r.rows != r.cols {
		return r.lineError("the matrix is declared symmetric, but is not square: %d × %d", r.rows, r.cols)
	}
	if r.array {
		r.stored = r.arrayLength()
	}
	return nil
}

// arrayLength returns the number of values in an array file. It saturates,
// which leaves it to the caller to refuse a huge size in its own words.
func (h header) arrayLength() int64 {
	switch {
	case float64(h.rows)*float64(h.cols) >= 1<<62:
		return math.MaxInt64
	case h.symmetry == symmetric || h.symmetry == hermitian:
		return h.rows * (h.rows + 1) / 2
	case h.symmetry == skew:
		return h.rows * (h.rows - 1) / 2
	}
	return h.rows * h.cols
}

// firstRow returns the row at which an array file begins a column.
func (h header) firstRow(col int64) int64 {
	switch h.symmetry {
	case symmetric, hermitian:
		return col
	case skew:
		return col + 1
	}
	return 0
}
