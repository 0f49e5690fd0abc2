package lu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
)

// cellHeader begins a cell's encoding. Then come, each after its length, the
// incoming moves, the operand, the tiles, and the part of each class. A keeper adds
// those of [keeping.sections].
type cellHeader struct {
	Format     uint8
	Step, Acks uint32
	Await      kind
	Used       kernel.Kinds
	Loaded     bool
}

const lengthBytes = 4

var errEncoding = errors.New("the encoding of an lu cell is damaged")

// liveBytes returns the tiles that are still needed: L is not, once it is sent, unless the factors are kept.
func (s *tileCell[T]) liveBytes() []byte {
	switch {
	case s.tiles.Data == nil:
		return nil
	case s.await == kindX || s.await == kindY || s.await == kindUnknowns:
		return s.memory.Bytes()[:s.solvingBytes(s.class, s.col)]
	}
	return bytesOf(s.tiles.Data)
}

func (s *tileCell[T]) AppendBinary(b []byte) ([]byte, error) {
	header := cellHeader{s.format, uint32(s.step), uint32(s.acks), s.await, s.used, s.tiles.Data != nil}
	sections := [][]byte{bytesOf(s.incoming), s.operand, s.liveBytes()}
	for class := range s.classes {
		sections = append(sections, s.gathered[class])
	}
	if s.isKeeper(s.class, s.col) {
		sections = append(sections, s.keeping.sections()...)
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
	own := 3 + s.classes
	if ok && s.isKeeper(s.class, s.col) && len(sections) > own {
		sections, ok = sections[:own], s.restoreKeeping(sections[own:])
	} else if s.isKeeper(s.class, s.col) {
		ok = false
	}
	if !ok || header.Format != s.format || len(sections) != own || header.Step > uint32(s.cols()) {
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
	active := loaded && s.step < s.steps && s.isActive(s.class, s.step)
	updating := active && s.step < s.col
	pivoting := updating || active && s.keepsFactors && s.step > s.col
	substituting := loaded && s.group == 0 && s.steps <= s.step && s.step < s.cols() && s.col < s.steps && s.class <= s.col
	idle := s.await == kindStart || s.await == kindPivots && s.step == 0 || s.await == kindNone
	var ok bool
	var operandNumbers int
	switch s.await {
	case kindStart:
		ok = s.col == 0 && s.step == 0
	case kindPivots:
		ok = pivoting || s.step == 0 && s.col > 0
	case kindRows:
		ok = pivoting
	case kindL11, kindU:
		ok = updating && diagonal == (s.await == kindL11)
	case kindL21:
		if ok = updating || active && s.keepsFactors && s.step == s.col; updating && !diagonal {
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
	case kindUnknowns:
		ok = loaded && s.group > 0 && s.col < s.steps && s.step == s.steps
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

// sections returns a keeper's state: its numbers, the unknowns, and the messages in the
// inbox. The numbers are tiles, pass and added, and then each message's group and key.
func (k *keeping) sections() [][]byte {
	numbers, messages := []int32{int32(k.tiles), int32(k.pass), int32(k.added)}, [][]byte{}
	for _, group := range slices.Sorted(maps.Keys(k.inbox)) {
		for _, key := range slices.Sorted(maps.Keys(k.inbox[group])) {
			numbers, messages = append(numbers, int32(group), int32(key)), append(messages, k.inbox[group][key])
		}
	}
	return append([][]byte{bytesOf(numbers), k.unknowns}, messages...)
}

// restoreKeeping is the inverse of [keeping.sections], and reports whether they are sound.
func (s *tileCell[T]) restoreKeeping(sections [][]byte) bool {
	numbers := view[int32](bytes.Clone(sections[0]))
	if len(sections) < 2 || len(numbers) != 3+2*len(sections[2:]) || slices.Min(numbers) < 0 {
		return false
	}
	k := keeping{tiles: int(numbers[0]), pass: pass(numbers[1]), added: int(numbers[2]), unknowns: bytes.Clone(sections[1])}
	for i, message := range sections[2:] {
		k.put(int(numbers[3+2*i]), vnode.ID(numbers[4+2*i]), bytes.Clone(message))
	}
	s.keeping = k
	return slices.EqualFunc(k.sections(), sections, bytes.Equal) && k.pass < passCount &&
		k.added <= slices.Index(k.pass.order(0, s.groups()), s.col) &&
		len(k.unknowns)%(s.numberBytes()*s.rowsIn(s.blocksOf(s.col))) == 0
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
