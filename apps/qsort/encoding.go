package qsort

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode/cell"
)

var errMalformed = errors.New("malformed message or state")

// The tags of messages, in the order of a job's course.
const (
	tagLines    = iota // from the driver: whole lines of input
	tagGenerate        // from the driver: make the keys, and answer with their summary
	tagSplit           // from the driver: the pivots
	tagPiece           // from each cell to each: the records that belong there
	tagSort            // from a cell to itself, which then tells the driver its summary
	tagBlock           // from the driver: answer with the next block of output
)

func unexpected(msg cell.Message) error {
	return fmt.Errorf("unexpected message with tag %d from %d", msg.Tag, msg.From)
}

// summary describes a cell's records.
type summary struct {
	Count, Bytes int64
	// Duplicates counts the lines that the cell has left out.
	Duplicates int64
	// The rest is for keys; see summarize.
	Checksum, Hash, First, Last uint64
	Disordered                  bool
}

type fixedSize interface{ layout | summary | course }

func encode[T fixedSize](v T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, v) // it fails only for other types
	return data
}

func decode[T fixedSize](data []byte) (v T, err error) {
	if n, err := binary.Decode(data, binary.LittleEndian, &v); err != nil || n != len(data) {
		return v, errMalformed
	}
	return v, nil
}

func appendField(b, field []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// cutFields is the inverse of any number of appendField. It copies nothing.
func cutFields(data []byte) (fields [][]byte, err error) {
	for len(data) > 0 {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			return nil, errMalformed
		}
		fields, data = append(fields, data[n:][:size]), data[n:][size:]
	}
	return fields, nil
}

// AppendBinary writes fields: the course, what is left to drain, a piece for each
// cell, and then the blocks of input.
func (b *bucket) AppendBinary(out []byte) ([]byte, error) {
	pieces := b.pieces
	if pieces == nil {
		pieces = make([][]byte, b.cells())
	}
	fields := slices.Concat([][]byte{encode(b.course), b.sorted}, pieces, b.input)
	out = slices.Grow(out, totalSize(fields)+len(fields)*binary.MaxVarintLen64)
	for _, field := range fields {
		out = appendField(out, field)
	}
	return out, nil
}

func (b *bucket) UnmarshalBinary(data []byte) error {
	fields, err := cutFields(data)
	if err != nil || len(fields) < 2+b.cells() {
		return errMalformed
	}
	for i, field := range fields {
		fields[i] = bytes.Clone(field)
	}
	b.sorted, b.pieces, b.input = fields[1], slices.Clone(fields[2:2+b.cells()]), slices.Clone(fields[2+b.cells():])
	b.course, err = decode[course](fields[0])
	return err
}

func totalSize(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}
