package qsort

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/phx-grid/phx/apps/internal/offheap"
	"github.com/phx-grid/phx/vnode/cell"
)

var errMalformed = errors.New("malformed message or state")

// The tags of messages, in the order in which a job sends them.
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

type fixedSize interface {
	fixedParams | summary | progress | []span
}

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

// fixedParams begins a job's parameters. In format 2, three fields follow: the letters
// of the order's flags, its separator and its keys.
type fixedParams struct {
	Version                        uint8
	Keys, Numeric, Reverse, Unique bool
	Seed                           uint64
	Size                           int64
	Cells                          int32
}

func (l layout) encode() []byte {
	o := l.order
	data := encode(fixedParams{formatVersion, l.Keys, o.Numeric, o.Reverse, o.Unique, l.Seed, l.Size, l.Cells})
	for _, field := range []string{o.letters(), o.Separator, strings.Join(strings.Fields(o.Keys), " ")} {
		data = appendField(data, []byte(field))
	}
	return data
}

func decodeLayout(params []byte) (layout, error) {
	if len(params) > 0 && params[0] > formatVersion {
		return layout{}, fmt.Errorf("the job has format %d, and this qsort has %d; run the same version everywhere", params[0], formatVersion)
	}
	size := min(binary.Size(fixedParams{}), len(params))
	p, err := decode[fixedParams](params[:size])
	if err != nil || p.Size < 0 || p.Size > maxSize {
		return layout{}, errMalformed
	}
	o := Order{Numeric: p.Numeric, Reverse: p.Reverse, Unique: p.Unique}
	switch fields, err := cutFields(params[size:]); {
	case err == nil && p.Version == 1 && len(fields) == 0:
	case err == nil && p.Version == 2 && len(fields) == 3 && o.setLetters(string(fields[0])):
		o.Separator, o.Keys = string(fields[1]), string(fields[2])
	default:
		return layout{}, errMalformed
	}
	c, err := o.collation()
	if l := newLayout(p.Size, p.Keys, c, p.Seed); err == nil && l.Cells == p.Cells {
		return l, nil
	}
	return layout{}, errMalformed
}

// isEncodedBy reports whether params are those of the same job, in any format.
func (l layout) isEncodedBy(params []byte) bool {
	stored, err := decodeLayout(params)
	return err == nil && bytes.Equal(stored.encode(), l.encode())
}

// AppendBinary writes four fields: the progress, the pieces, the input and the output.
func (b *bucket) AppendBinary(out []byte) ([]byte, error) {
	out = appendField(appendField(out, encode(b.progress)), encode(b.pieces))
	out = slices.Grow(out, b.input.Len()+b.output.Len()+2*binary.MaxVarintLen64)
	for _, t := range []*offheap.Tape{&b.input, &b.output} {
		out = t.AppendTo(binary.AppendUvarint(out, uint64(t.Len())), 0, t.Len())
	}
	return out, nil
}

func (b *bucket) UnmarshalBinary(data []byte) error {
	fields, err := cutFields(data)
	if err != nil || len(fields) != 4 {
		return errMalformed
	}
	if b.progress, err = decode[progress](fields[0]); err != nil {
		return err
	}
	b.pieces = make([]span, len(fields[1])/binary.Size(span{}))
	_, err = binary.Decode(fields[1], binary.LittleEndian, b.pieces)
	return errors.Join(err, b.input.Append(fields[2]), b.output.Append(fields[3]))
}
