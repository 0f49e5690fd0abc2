// Package npy reads and writes real vectors and matrices in NumPy's .npy format,
// as streams: an array of any size takes the same memory.
package npy

import (
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	// Magic begins every .npy file.
	Magic = "\x93NUMPY"
	// chunkValues is how many values are converted at a time.
	chunkValues = 8 << 10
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
