package collective

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
)

// storedSeries is a series as gob encodes it. The names of its fields, and of those
// in the types that it has, are in checkpoints.
type storedSeries struct {
	Calls []call
	// Notes has the packets that wait, in the order sent.
	Notes map[source][][]byte
}

var errState = errors.New("collective: the cell was encoded without this package")

// AppendBinary writes the app's encoding, the member's own part, the length of that in
// 4 bytes, and the format. The own part has toSelf in 4 bytes, except in format 1, and
// then the series with work left, if there are any.
func (m *member) AppendBinary(b []byte) ([]byte, error) {
	b, err := m.Cell.AppendBinary(b)
	start := len(b)
	if m.format > 1 {
		b = binary.LittleEndian.AppendUint32(b, m.toSelf)
	}
	all := map[seriesKey]storedSeries{}
	for key, s := range m.open {
		if s.idle() {
			continue
		}
		all[key] = storedSeries{s.calls.waiting(), map[source][][]byte{}}
		for _, in := range s.inboxes {
			if !in.empty() {
				all[key].Notes[in.source] = in.waiting()
			}
		}
	}
	buf := bytes.NewBuffer(b)
	if err == nil && len(all) > 0 {
		err = gob.NewEncoder(buf).Encode(all)
	}
	return append(binary.LittleEndian.AppendUint32(buf.Bytes(), uint32(buf.Len()-start)), m.format), err
}

func (m *member) UnmarshalBinary(b []byte) error {
	end := len(b) - 5
	if end < 0 || uint64(binary.LittleEndian.Uint32(b[end:])) > uint64(end) {
		return errState
	}
	start := end - int(binary.LittleEndian.Uint32(b[end:]))
	own := b[start:end]
	switch m.format = b[len(b)-1]; {
	case m.format < 1 || m.format > format:
		return errFormat(m.format)
	case m.format == 1:
	case len(own) < 4:
		return errState
	default:
		m.toSelf, own = binary.LittleEndian.Uint32(own), own[4:]
	}
	var all map[seriesKey]storedSeries
	if len(own) > 0 {
		if err := gob.NewDecoder(bytes.NewReader(own)).Decode(&all); err != nil {
			return fmt.Errorf("collective: %w", err)
		}
	}
	for key, stored := range all {
		s, err := m.series(key)
		if err != nil {
			return err
		}
		s.calls.items = stored.Calls
		for from, packets := range stored.Notes {
			for _, p := range packets {
				s.keep(from, p)
			}
		}
	}
	return m.Cell.UnmarshalBinary(b[:start:start])
}
