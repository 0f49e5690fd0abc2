package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// maxHeaderBytes is far more than any array of numbers needs.
const maxHeaderBytes = 1 << 20

// Header is what a file declares. The size may be far beyond any memory.
type Header struct {
	Rows, Cols int64
	// Vector is set for an array of one dimension, which counts as one column.
	Vector bool
	// ByColumns is set for Fortran's order.
	ByColumns bool

	dtype
	length int64 // of all that comes before the values
}

// count returns the number of the values' parts. It saturates.
func (h Header) count() int64 {
	if h.Rows > 0 && h.Cols > math.MaxInt64/h.Rows/int64(h.parts) {
		return math.MaxInt64
	}
	return h.Rows * h.Cols * int64(h.parts)
}

func readHeader(src io.Reader) (Header, error) {
	var length int64
	next := func(size int) ([]byte, error) {
		data := make([]byte, size)
		n, err := io.ReadFull(src, data)
		if length += int64(n); endsEarly(err) {
			err = errors.New("the file is truncated: it ends within its header")
		}
		return data[:n], err
	}
	start, err := next(len(Magic) + 2)
	switch {
	case !strings.HasPrefix(Magic, string(start[:min(len(start), len(Magic))])):
		return Header{}, errors.New("not a .npy file: write it with numpy.save")
	case err != nil:
		return Header{}, err
	}
	major, minor := start[len(Magic)], start[len(Magic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return Header{}, fmt.Errorf("the .npy format has version %d.%d, and only 1.0, 2.0 and 3.0 are supported", major, minor)
	}
	field, err := next(2 * int(min(major, 2)))
	if err != nil {
		return Header{}, err
	}
	size := binary.LittleEndian.Uint32(append(field, 0, 0))
	if size > maxHeaderBytes {
		return Header{}, fmt.Errorf("the header is damaged: it claims to have %d bytes", size)
	}
	text, err := next(int(size))
	if err != nil {
		return Header{}, err
	}
	h, err := parseHeader(string(text))
	h.length = length
	return h, err
}

// The header is a Python dict with these three keys. Python 2 put an L after a size.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)\b`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(\s*((?:\d+L?\s*,\s*)*(?:\d+L?\s*)?)\)`)
	digits     = regexp.MustCompile(`\d+`)
)

func parseHeader(text string) (h Header, err error) {
	damaged := fmt.Errorf("the header is damaged: %.100q", strings.TrimSpace(text))
	descr, order, shape := descrEntry.FindStringSubmatch(text), orderEntry.FindStringSubmatch(text), shapeEntry.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return h, damaged
	}
	if strings.HasSuffix(descr[0], "[") {
		return h, errors.New("the array is structured, and must have plain numbers: save one of its fields")
	}
	if h.dtype, err = parseDtype(descr[1]); err != nil {
		return h, err
	}
	sizes := digits.FindAllString(shape[1], -1)
	if len(sizes) != 1 && len(sizes) != 2 {
		return h, fmt.Errorf("the array has %d dimensions, with the shape (%.100s), and must have one or two", len(sizes), strings.Join(sizes, ", "))
	}
	h.Cols, h.Vector, h.ByColumns = 1, len(sizes) == 1, order[1] == "True"
	for i, size := range []*int64{&h.Rows, &h.Cols}[:len(sizes)] {
		if *size, err = strconv.ParseInt(sizes[i], 10, 64); err != nil {
			return h, damaged
		}
	}
	return h, nil
}
