package checkpoint

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// Reader reads a checkpoint's records in order. Several can share a file.
// Once a call has failed, every later one fails in the same way.
type Reader struct {
	file   File
	in     *bufio.Reader
	offset int64  // of the next byte of in
	sum    uint32 // of the current record so far
	err    error  // the first one, or io.EOF after the end record
}

// NewReader returns a reader at the start of f.
func NewReader(f File) *Reader {
	r := &Reader{file: f, in: bufio.NewReaderSize(io.NewSectionReader(f, 0, f.Size()), bufferBytes)}
	got := r.read(make([]byte, prefaceBytes))
	switch v := le.Uint32(got[len(magic):]); {
	case !bytes.Equal(got, preface(v)) || v == 0:
		r.damaged("it does not begin as a checkpoint does")
	case v > version:
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w (format %d; this one reads up to %d): resume with that release", f.Name(), ErrVersion, v, version))
	}
	return r
}

// Next returns the next record of kind k, or [io.EOF] if there is none. It
// skips other kinds without checking their contents. The body has an allocation
// of its own. A length is checked against the file's size before it is allocated.
func (r *Reader) Next(k Kind) (head, body []byte, err error) {
	for h := r.header(); r.err == nil; h = r.header() {
		if h.kind != k {
			r.seek(h.end())
			continue
		}
		head, body = r.read(make([]byte, h.headBytes)), r.read(make([]byte, h.bodyBytes))
		if r.trailer(h); r.err == nil {
			return head, body, nil
		}
	}
	return nil, nil, r.err
}

// Each calls visit with every record of kind k in f, and stops at the first error.
func Each(f File, k Kind, visit func(head, body []byte) error) error {
	for r := NewReader(f); ; {
		head, body, err := r.Next(k)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(head, body)
		}
		if err != nil {
			return err
		}
	}
}

// Verify checks every byte of f, in constant memory. The error is
// [ErrDamaged], [ErrVersion], or one from reading the file.
func Verify(f File) error {
	r, chunk := NewReader(f), make([]byte, bufferBytes)
	for h := r.header(); r.err == nil; h = r.header() {
		for left := h.contentBytes(); left > 0; left -= bufferBytes {
			r.read(chunk[:min(left, bufferBytes)])
		}
		r.trailer(h)
	}
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

// header reads and checks the next record's header.
func (r *Reader) header() header {
	offset := r.offset
	got := r.read(make([]byte, headerBytes))
	h := header{offset, Kind(got[0]), le.Uint32(got[1:]), le.Uint32(got[5:])}
	want, sum := h.encode()
	switch r.sum = sum; {
	case !bytes.Equal(got, want) || h.contentBytes() > maxRecordBytes:
		r.damaged("the record at byte %d has a wrong header", offset)
	case h.end() > r.file.Size():
		r.damaged("it is cut short at %d bytes", r.file.Size())
	case h.kind != endKind:
	case h.contentBytes() > 0 || h.end() < r.file.Size():
		r.damaged("it goes on after its end at byte %d", offset)
	default:
		r.trailer(h)
		r.err = cmp.Or(r.err, io.EOF)
	}
	return h
}

// trailer compares the sum that ends a record with that of what was read.
func (r *Reader) trailer(h header) {
	if want := r.sum; le.Uint32(r.read(make([]byte, sumBytes))) != want {
		r.damaged("the record at byte %d has a wrong checksum", h.offset)
	}
}

// read fills p, adds it to the sum, and returns it. After an error it reads nothing.
func (r *Reader) read(p []byte) []byte {
	if r.err != nil {
		return p
	}
	n, err := io.ReadFull(r.in, p)
	r.offset, r.sum = r.offset+int64(n), crc32.Update(r.sum, castagnoli, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.damaged("it is cut short at %d bytes", r.file.Size())
	} else if err != nil {
		r.err = fmt.Errorf("read the checkpoint %s: %w", r.file.Name(), err)
	}
	return p
}

// seek moves forward, and keeps what is buffered if it can.
func (r *Reader) seek(offset int64) {
	if n := offset - r.offset; n <= int64(r.in.Buffered()) {
		_, _ = r.in.Discard(int(n)) // cannot fail within the buffer
	} else {
		r.in.Reset(io.NewSectionReader(r.file, offset, r.file.Size()-offset))
	}
	r.offset = offset
}

func (r *Reader) damaged(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("%s: %w: %s", r.file.Name(), ErrDamaged, fmt.Sprintf(format, args...)))
}
