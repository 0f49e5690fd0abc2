// Package wire encodes and decodes the fields of frames: varints, fixed-size
// little-endian words and length-prefixed bytes.
//
// A [Reader] keeps its first error and returns zero values from then on, so a
// decoder reads all its fields and checks once.
package wire

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/phx-grid/phx/routing/peer"
)

// ErrMalformed reports a frame that is truncated, too long or out of range.
var ErrMalformed = errors.New("malformed frame")

// Writer is a frame under construction.
type Writer []byte

// Write appends b as it is.
func (w *Writer) Write(b []byte) (int, error) {
	*w = append(*w, b...)
	return len(b), nil
}

// Byte appends one byte.
func (w *Writer) Byte(v byte) { *w = append(*w, v) }

// Bool appends one byte, 0 or 1.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Uint appends a varint.
func (w *Writer) Uint(v uint64) { *w = w.With(v) }

// With is Uint in the manner of append, which keeps a local Writer in registers.
func (w Writer) With(v uint64) Writer { return binary.AppendUvarint(w, v) }

// Int appends a signed varint.
func (w *Writer) Int(v int64) { *w = binary.AppendVarint(*w, v) }

// Count appends the length of the list that follows.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Word appends eight bytes.
func (w *Writer) Word(v uint64) { *w = binary.LittleEndian.AppendUint64(*w, v) }

// Float appends the eight bytes of v.
func (w *Writer) Float(v float64) { w.Word(math.Float64bits(v)) }

// Bytes appends v behind its length.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	*w = append(*w, v...)
}

// Text appends v behind its length.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	*w = append(*w, v...)
}

// Texts appends a list of strings.
func (w *Writer) Texts(list []string) {
	w.Count(len(list))
	for _, v := range list {
		w.Text(v)
	}
}

// Peer appends a node identity.
func (w *Writer) Peer(id peer.ID) { *w = append(*w, id[:]...) }

// UintAt returns the varint at b[i], and the index behind it. That is beyond len(b) if there is none.
// It is for the way of a message, where a [Reader]'s calls would cost more than its work.
func UintAt(b []byte, i uint) (v uint64, next uint) {
	for shift := uint(0); i < uint(len(b)); shift += 7 {
		c := uint64(b[i])
		if i++; c < 0x80 {
			return v | c<<(shift%64), i
		}
		v |= (c - 0x80) << (shift % 64)
	}
	return 0, i + 1
}

// Reader decodes what a [Writer] wrote.
type Reader struct {
	data []byte
	at   int
	bad  bool
}

// NewReader returns a Reader of b.
func NewReader(b []byte) *Reader { return &Reader{data: b} }

// Fail marks the frame as malformed, for a field that is out of range.
func (r *Reader) Fail() { r.at, r.bad = len(r.data), true }

// Err returns [ErrMalformed] if any read has failed.
func (r *Reader) Err() error {
	if r.bad {
		return ErrMalformed
	}
	return nil
}

// Done is Err for the end of a frame: bytes left over are malformed too.
func (r *Reader) Done() error {
	if r.Len() > 0 {
		r.Fail()
	}
	return r.Err()
}

// Len returns the number of bytes that are unread.
func (r *Reader) Len() int { return len(r.data) - r.at }

// Rest consumes and returns what is unread, without a copy.
func (r *Reader) Rest() []byte { return r.take(r.Len()) }

// Take consumes and returns n bytes, without a copy.
func (r *Reader) Take(n uint64) []byte { return r.take(int(min(n, uint64(r.Len())+1))) }

func (r *Reader) take(n int) []byte {
	if n > r.Len() {
		r.Fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Bool reads one byte, 0 or 1.
func (r *Reader) Bool() bool {
	b := r.Byte()
	if b > 1 {
		r.Fail()
	}
	return b == 1
}

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		r.at++
		return uint64(r.data[r.at-1])
	}
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.at += n
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	u := r.Uint()
	return int64(u>>1) ^ -int64(u&1)
}

// Count reads the length of a list. Every element takes a byte at least, so a
// count beyond the unread bytes is refused before anybody allocates for it.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(r.Len()) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Word reads eight bytes.
func (r *Reader) Word() uint64 {
	if b := r.take(8); len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Float reads a float64.
func (r *Reader) Float() float64 { return math.Float64frombits(r.Word()) }

// Bytes reads length-prefixed bytes, without a copy.
func (r *Reader) Bytes() []byte { return r.take(r.Count()) }

// Text reads a length-prefixed string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Texts reads a list of strings.
func (r *Reader) Texts() (list []string) {
	for n := r.Count(); n > 0 && !r.bad; n-- {
		list = append(list, r.Text())
	}
	return list
}

// Peer reads a node identity.
func (r *Reader) Peer() (id peer.ID) {
	copy(id[:], r.take(len(id)))
	return id
}
