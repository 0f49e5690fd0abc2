// Package npy reads and writes vectors and matrices in NumPy's .npy format,
// as streams: an array of any size takes the same memory.
package npy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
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
	read  int64 // parts of values so far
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

// Read fills dst with the next values, in the file's order. They are finite, and a complex one
// takes two places. With the last of them, it makes sure that the file ends there.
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
				return fmt.Errorf("%s: the element at %s is %v, and must be finite", r.name, r.index((r.read+int64(i))/int64(r.parts)), v)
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

func (r *Reader) truncated(parts int64) error {
	return fmt.Errorf("%s: the file is truncated: it ends after %d of %d × %d values", r.name, parts/int64(r.parts), r.Rows, r.Cols)
}

func (r *Reader) overlong() error {
	return fmt.Errorf("%s: the file goes on after its %d × %d values: save one array to a file", r.name, r.Rows, r.Cols)
}

// Write writes x in rows of the given length, or as a vector of one dimension.
func Write[T float64 | complex128](w io.Writer, x []T, cols int, vector bool) error {
	descr := "<f8"
	if _, ok := any(x).([]complex128); ok {
		descr = "<c16"
	}
	shape := fmt.Sprintf("%d, %d", len(x)/cols, cols)
	if vector {
		shape = fmt.Sprintf("%d,", len(x))
	}
	const version, before = "\x01\x00", len(Magic) + 4
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, shape)
	text += strings.Repeat(" ", alignment-1-(before+len(text))%alignment) + "\n"

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s%s%s", Magic+version, le.AppendUint16(nil, uint16(len(text))), text)
	for chunk := range slices.Chunk(x, chunkValues) {
		if err := binary.Write(out, le, chunk); err != nil {
			return err
		}
	}
	return out.Flush() // reports a failed write of the header too
}
