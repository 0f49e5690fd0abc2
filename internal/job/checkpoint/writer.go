package checkpoint

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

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
func (w *Writer) Finish() error {
	if err := w.record(endKind, nil, nil); err != nil {
		return err
	}
	return w.out.Flush()
}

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
