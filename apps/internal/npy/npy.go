// Package npy reads and writes real vectors and matrices in NumPy's .npy format,
// as streams: an array of any size takes the same memory.
package npy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

const (
	// Magic begins every .npy file.
	Magic = "\x93NUMPY"
	// chunkValues is how many values are converted at a time.
	chunkValues = 8 << 10
	// alignment is what NumPy pads a header to, so that the values can be mapped.
	alignment = 64
)

// Reader reads one array. Its errors name the file.
type Reader struct {
	Header
	name  string
	src   io.Reader
	chunk []byte
	read  int64 // values so far
}

// NewReader reads the header from src. name is for errors.
func NewReader(src io.Reader, name string) (*Reader, error) {
	h, err := readHeader(src)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Reader{Header: h, name: name, src: src, chunk: make([]byte, chunkValues*h.size)}, nil
}

// CheckLength reports at once if a file of so many bytes is truncated or too long.
func (r *Reader) CheckLength(length int64) error {
	switch data := length - r.length; {
	case data/int64(r.size) < r.count():
		return r.truncated(data / int64(r.size))
	case data > r.count()*int64(r.size):
		return r.overlong()
	}
	return nil
}

// Read fills dst with the next values, in the file's order. They are finite. With
// the last of them, it makes sure that the file ends there.
func (r *Reader) Read(dst []float64) error {
	for len(dst) > 0 {
		values := dst[:min(len(dst), chunkValues)]
		raw := r.chunk[:len(values)*r.size]
		if n, err := io.ReadFull(r.src, raw); endsEarly(err) {
			return r.truncated(r.read + int64(n/r.size))
		} else if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		r.widen(values, raw)
		for i, v := range values {
			if !(math.Abs(v) <= math.MaxFloat64) {
				return fmt.Errorf("%s: the element at %s is %v, and must be finite", r.name, r.index(r.read+int64(i)), v)
			}
		}
		dst, r.read = dst[len(values):], r.read+int64(len(values))
	}
	if r.read < r.count() {
		return nil
	}
	switch _, err := io.ReadFull(r.src, r.chunk[:1]); {
	case err == nil:
		return r.overlong()
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("%s: %w", r.name, err)
	}
	return nil
}

func endsEarly(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// index returns the place of the file's value i, as Python would write it.
func (r *Reader) index(i int64) string {
	switch {
	case r.Vector:
		return fmt.Sprintf("[%d]", i)
	case r.ByColumns:
		return fmt.Sprintf("[%d, %d]", i%r.Rows, i/r.Rows)
	}
	return fmt.Sprintf("[%d, %d]", i/r.Cols, i%r.Cols)
}

func (r *Reader) truncated(values int64) error {
	return fmt.Errorf("%s: the file is truncated: it ends after %d of %d × %d values", r.name, values, r.Rows, r.Cols)
}

func (r *Reader) overlong() error {
	return fmt.Errorf("%s: the file goes on after its %d × %d values: save one array to a file", r.name, r.Rows, r.Cols)
}

// Write writes x as doubles in rows of the given length, or as a vector of one dimension.
func Write(w io.Writer, x []float64, cols int, vector bool) error {
	shape := fmt.Sprintf("%d, %d", len(x)/cols, cols)
	if vector {
		shape = fmt.Sprintf("%d,", len(x))
	}
	const version, before = "\x01\x00", len(Magic) + 4
	text := fmt.Sprintf("{'descr': '<f8', 'fortran_order': False, 'shape': (%s), }", shape)
	text += strings.Repeat(" ", alignment-1-(before+len(text))%alignment) + "\n"

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s%s%s", Magic+version, le.AppendUint16(nil, uint16(len(text))), text)
	for _, v := range x {
		if _, err := out.Write(le.AppendUint64(out.AvailableBuffer(), math.Float64bits(v))); err != nil {
			return err
		}
	}
	return out.Flush() // reports a failed write of the header too
}
