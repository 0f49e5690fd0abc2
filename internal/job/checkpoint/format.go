// Package checkpoint decides when a job takes checkpoints, and keeps them. The job's
// executor takes them, and decides what their records mean.
//
//	schedule.go          when the next one is due
//	shards.go            checkpoints in the workers' memory, and who holds which copy
//	format.go reader.go  files of checksummed records
//	store.go             the places for such files
//	dir.go               the user's folder
//	commit.go            replacing a checkpoint there atomically
//	journal.go           the log of results that a job of tasks has there instead
//	preserve.go          making such a folder for a checkpoint that had none
//
// Files of formats 1 and 2 differ only in their records, and are laid out as follows.
// Numbers are little-endian, and sums are CRC-32C.
//
//	file    = preface record* end
//	preface = "phxckpt\n" version:4 sum:4
//	record  = kind:1 headLength:4 bodyLength:4 sum:4 head body sum:4
//	end     = a record of kind 0 with no head or body
//
// The preface's sum covers the magic and the version, which tells a damaged
// version from a later one; every later format must begin the same way. A
// record's first sum covers its offset in the file (8 bytes), its kind and its
// lengths, so that it can be skipped safely. The second continues the first
// over the head and the body.
package checkpoint

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// Kind tells records apart. Callers use 1 and up.
type Kind byte

const (
	magic   = "phxckpt\n"
	version = 2

	endKind Kind = 0

	sumBytes     = 4
	prefaceBytes = len(magic) + 4 + sumBytes
	headerBytes  = 1 + 4 + 4 + sumBytes
	// maxRecordBytes leaves room for a head beside the largest message.
	maxRecordBytes = 1<<30 + 64<<20

	bufferBytes = 64 << 10
)

var (
	// ErrDamaged means that a file is cut short, altered or no checkpoint.
	ErrDamaged = errors.New("the checkpoint is damaged")
	// ErrVersion means that a file has a format later than this release's.
	ErrVersion = errors.New("the checkpoint was written by a later release of phx")
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func preface(version uint32) []byte {
	b := le.AppendUint32([]byte(magic), version)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// A header describes the record at an offset.
type header struct {
	offset               int64
	kind                 Kind
	headBytes, bodyBytes uint32
}

// encode returns the header as it is stored, and its sum.
func (h header) encode() (stored []byte, sum uint32) {
	b := le.AppendUint64(make([]byte, 0, 8+headerBytes), uint64(h.offset))
	b = le.AppendUint32(le.AppendUint32(append(b, byte(h.kind)), h.headBytes), h.bodyBytes)
	sum = crc32.Checksum(b, castagnoli)
	return le.AppendUint32(b, sum)[8:], sum
}

func (h header) contentBytes() int64 { return int64(h.headBytes) + int64(h.bodyBytes) }

// end returns the offset of the next record.
func (h header) end() int64 { return h.offset + headerBytes + h.contentBytes() + sumBytes }

// Writer writes a checkpoint file. Once the underlying writer has failed,
// every call fails.
type Writer struct {
	out    *bufio.Writer
	offset int64
}

// NewWriter begins a checkpoint in w.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, bufferBytes)
	_, _ = out.Write(preface(version)) // it fits in the buffer
	return &Writer{out: out, offset: int64(prefaceBytes)}
}

// Write adds a record of up to a little over 1 GiB. It keeps neither slice.
func (w *Writer) Write(k Kind, head, body []byte) error {
	if k == endKind {
		return errors.New("a checkpoint's records have kinds from 1 up")
	}
	if size := int64(len(head)) + int64(len(body)); size > maxRecordBytes {
		return fmt.Errorf("a record of %d bytes is too large for a checkpoint, which takes up to %d: use smaller cells", size, maxRecordBytes)
	}
	return w.record(k, head, body)
}

// Finish ends the file and flushes it. Without it the file counts as damaged.
func (w *Writer) Finish() error { return cmp.Or(w.record(endKind, nil, nil), w.out.Flush()) }

func (w *Writer) record(k Kind, head, body []byte) error {
	h := header{w.offset, k, uint32(len(head)), uint32(len(body))}
	stored, sum := h.encode()
	sum = crc32.Update(crc32.Update(sum, castagnoli, head), castagnoli, body)
	for _, part := range [][]byte{stored, head, body, le.AppendUint32(nil, sum)} {
		if _, err := w.out.Write(part); err != nil {
			return err
		}
	}
	w.offset = h.end()
	return nil
}
