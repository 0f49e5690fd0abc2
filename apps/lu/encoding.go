package lu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// cellHeader begins a cell's encoding. Then come, each after its length, the
// incoming moves, the operand, the tiles, and the part of each class.
type cellHeader struct {
	Format     uint8
	Step, Acks uint32
	Await      kind
	Used       kernel.Kinds
	Loaded     bool
}

const lengthBytes = 4

var errEncoding = errors.New("the encoding of an lu cell is damaged")

// liveBytes returns the tiles that are still needed: L is not, once it is sent.
func (s *tileCell[T]) liveBytes() []byte {
	if s.tiles.Data != nil && (s.await == kindX || s.await == kindY) {
		return bytesOf(s.blockRows(0, s.col+1).Data)
	}
	return s.memory.Bytes()
}

func (s *tileCell[T]) AppendBinary(b []byte) ([]byte, error) {
	header := cellHeader{s.format, uint32(s.step), uint32(s.acks), s.await, s.used, s.tiles.Data != nil}
	sections := [][]byte{bytesOf(s.incoming), s.operand, s.liveBytes()}
	for class := range s.classes {
		sections = append(sections, s.gathered[class])
	}
	size := binary.Size(header)
	for _, section := range sections {
		size += lengthBytes + len(section)
	}
	b, err := binary.Append(slices.Grow(b, size), binary.LittleEndian, header)
	for _, section := range sections {
		b = append(binary.LittleEndian.AppendUint32(b, uint32(len(section))), section...)
	}
	return b, err
}

func (s *tileCell[T]) UnmarshalBinary(data []byte) error {
	if err := checkFormat(data, errEncoding); err != nil {
		return err
	}
	var header cellHeader
	size, err := binary.Decode(data, binary.LittleEndian, &header)
	if err != nil {
		return errEncoding
	}
	sections, ok := splitSections(data[size:])
	if !ok || header.Format != s.format || len(sections) != 3+s.classes || header.Step > uint32(s.cols()) {
		return errEncoding
	}
	incoming, operand, tiles, parts := sections[0], sections[1], sections[2], sections[3:]

	s.step, s.acks, s.await, s.used = int(header.Step), int(header.Acks), header.Await, header.Used
	s.incoming, s.operand = view[move](bytes.Clone(incoming)), bytes.Clone(operand)
	for class, part := range parts {
		if len(part) > 0 {
			s.gathered[class] = bytes.Clone(part)
		}
	}
	if len(incoming) != len(bytesOf(s.incoming)) || !s.valid(header.Loaded) {
		return errEncoding
	}
	if header.Loaded {
		if err := s.allocate(); err != nil {
			return err
		}
	}
	if len(tiles) != len(s.liveBytes()) {
		return errors.Join(errEncoding, s.Close())
	}
	copy(s.memory.Bytes(), tiles)
	return nil
}

// valid reports whether the cell could have got into its state. Handlers
// rely on that, and index the tiles by it.
func (s *tileCell[T]) valid(loaded bool) bool {
	diagonal := s.class == s.diagonal(s.step)
	updating := loaded && s.step < min(s.col, s.steps) && s.isActive(s.class, s.step)
	substituting := loaded && s.steps <= s.step && s.step < s.cols() && s.col < s.steps && s.class <= s.col
	idle := s.await == kindStart || s.await == kindPivots && s.step == 0 || s.await == kindNone
	var ok bool
	var operandNumbers int
	switch s.await {
	case kindStart:
		ok = s.col == 0 && s.step == 0
	case kindPivots:
		ok = updating || s.step == 0 && s.col > 0
	case kindRows:
		ok = updating
	case kindL11, kindU:
		ok = updating && diagonal == (s.await == kindL11)
	case kindL21:
		if ok = updating; !diagonal {
			operandNumbers = s.width(s.step) * s.width(s.col)
		}
	case kindPart:
		ok = loaded && s.step == s.col && s.holdsDiagonal()
	case kindGo:
		ok = loaded && s.step == s.col && s.col >= s.steps
	case kindX:
		ok = substituting && !s.holdsDiagonal()
	case kindY:
		if ok = substituting; !s.holdsDiagonal() {
			operandNumbers = s.width(s.col) * s.width(s.step)
		}
	case kindNone:
		ok = loaded && s.step >= s.col
	}
	if idle && loaded { // it may have any number of vectors
		operandNumbers = len(s.operand) / s.numberBytes() / s.width(s.col) * s.width(s.col)
	}
	for class, part := range s.gathered {
		rows := s.rows(class) - s.rowsAbove(class, s.col)
		ok = ok && s.await == kindPart && class != s.class && len(part) == s.numberBytes()*rows*s.width(s.col)
	}
	for _, m := range s.incoming {
		to, _ := s.local(int(m.to))
		ok = ok && min(m.from, m.to) >= 0 && int(max(m.from, m.to)) < s.n && to == s.class
	}
	return ok && len(s.operand) == s.numberBytes()*operandNumbers && (len(s.incoming) > 0) == (s.await == kindRows)
}

func splitSections(data []byte) (sections [][]byte, ok bool) {
	for len(data) >= lengthBytes {
		size := binary.LittleEndian.Uint32(data)
		if data = data[lengthBytes:]; uint64(size) > uint64(len(data)) {
			return nil, false
		}
		sections, data = append(sections, data[:size]), data[size:]
	}
	return sections, len(data) == 0
}
