package checkpoint

import (
	"bufio"
	"bytes"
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
	offset int64 // of the next byte of in
	err    error
}

// NewReader returns a reader at the start of f.
func NewReader(f File) *Reader {
	return &Reader{file: f, in: bufio.NewReaderSize(io.NewSectionReader(f, 0, f.Size()), bufferBytes)}
}

// Next returns the next record of kind k, or [io.EOF] if there is none. It
// skips other kinds without checking their contents. The body has an
// allocation of its own, and no length that the file does not bear out is
// ever allocated.
func (r *Reader) Next(k Kind) (head, body []byte, err error) {
	if r.err == nil {
		head, body, r.err = r.next(k)
	}
	return head, body, r.err
}

func (r *Reader) next(k Kind) (head, body []byte, err error) {
	for {
		h, sum, err := r.header()
		if err != nil {
			return nil, nil, err
		}
		if h.kind != k {
			r.seek(h.end())
			continue
		}
		head, body = make([]byte, h.headBytes), make([]byte, h.bodyBytes)
		for _, part := range [][]byte{head, body} {
			if err := r.read(part); err != nil {
				return nil, nil, err
			}
			sum = crc32.Update(sum, castagnoli, part)
		}
		if err := r.trailer(h, sum); err != nil {
			return nil, nil, err
		}
		return head, body, nil
	}
}

// Verify checks every byte of f, in constant memory. The error is
// [ErrDamaged], [ErrVersion], or one from reading the file.
func Verify(f File) error {
	r := NewReader(f)
	chunk := make([]byte, bufferBytes)
	for {
		h, sum, err := r.header()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for left := h.contentBytes(); left > 0; left -= bufferBytes {
			part := chunk[:min(left, bufferBytes)]
			if err := r.read(part); err != nil {
				return err
			}
			sum = crc32.Update(sum, castagnoli, part)
		}
		if err := r.trailer(h, sum); err != nil {
			return err
		}
	}
}

func (r *Reader) preface() error {
	got := make([]byte, prefaceBytes)
	if err := r.read(got); err != nil {
		return err
	}
	v := le.Uint32(got[len(magic):])
	switch {
	case !bytes.Equal(got, preface(v)) || v == 0:
		return r.damaged("it does not begin as a checkpoint does")
	case v > version:
		return fmt.Errorf("%s: %w (format %d; this one reads up to %d): resume with that release", r.file.Name(), ErrVersion, v, version)
	}
	return nil
}

// header reads and checks the next record's header. At a sound end of the
// file it returns io.EOF.
func (r *Reader) header() (h header, sum uint32, err error) {
	if r.offset == 0 {
		if err := r.preface(); err != nil {
			return h, 0, err
		}
	}
	h.offset = r.offset
	got := make([]byte, headerBytes)
	if err := r.read(got); err != nil {
		return h, 0, err
	}
	h.kind, h.headBytes, h.bodyBytes = Kind(got[0]), le.Uint32(got[1:]), le.Uint32(got[5:])
	want, sum := h.encode()
	switch {
	case !bytes.Equal(got, want) || h.contentBytes() > maxRecordBytes:
		return h, 0, r.damaged(fmt.Sprintf("the record at byte %d has a wrong header", h.offset))
	case h.end() > r.file.Size():
		return h, 0, r.cutShort()
	case h.kind != endKind:
		return h, sum, nil
	case h.contentBytes() > 0 || h.end() < r.file.Size():
		return h, 0, r.damaged(fmt.Sprintf("it goes on after its end at byte %d", h.offset))
	}
	if err := r.trailer(h, sum); err != nil {
		return h, 0, err
	}
	return h, 0, io.EOF
}

// trailer compares the sum that ends a record with that of what was read.
func (r *Reader) trailer(h header, sum uint32) error {
	got := make([]byte, sumBytes)
	if err := r.read(got); err != nil {
		return err
	}
	if le.Uint32(got) != sum {
		return r.damaged(fmt.Sprintf("the record at byte %d has a wrong checksum", h.offset))
	}
	return nil
}

func (r *Reader) read(p []byte) error {
	n, err := io.ReadFull(r.in, p)
	r.offset += int64(n)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return r.cutShort()
	case err != nil:
		return fmt.Errorf("read the checkpoint %s: %w", r.file.Name(), err)
	}
	return nil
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

func (r *Reader) cutShort() error {
	return r.damaged(fmt.Sprintf("it is cut short at %d bytes", r.file.Size()))
}

func (r *Reader) damaged(how string) error {
	return fmt.Errorf("%s: %w: %s", r.file.Name(), ErrDamaged, how)
}
