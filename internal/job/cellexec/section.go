package cellexec

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// minSection is the least input that the journal does without. Sections stay in
// memory, and a great many small ones would outgrow it.
const minSection = 16 << 10

// section is the place from which an input's data can be read again.
type section struct {
	source io.ReaderAt
	offset int64
	size   int
	sum    uint32
}

// SendFrom is [Driver.Send] for data that source has at offset.
func (d *Driver) SendFrom(to vnode.Set, tag int, data []byte, source io.ReaderAt, offset int64) (sent bool, err error) {
	if source == nil || offset < 0 {
		return false, errors.New("SendFrom needs the source of its data, and an offset that is not negative")
	}
	if len(data) < minSection {
		return d.Send(to, tag, data)
	}
	return d.send(to, tag, data, func(e envelope) error {
		in := &d.input
		entry := wire.Writer{entrySection}
		entry.Count(len(in.sections))
		in.sections = append(in.sections, section{source, offset, len(data), crc32.Checksum(data, castagnoli)})
		in.fresh = slices.Clone(data)
		return in.journal.Append(entry, e.label())
	})
}

// sectionData returns the data of an entrySection.
func (in *input) sectionData(entry []byte) ([]byte, error) {
	i := int(wire.NewReader(entry[1:]).Uint())
	if data := in.fresh; data != nil && i == len(in.sections)-1 {
		in.fresh = nil
		return data, nil
	}
	s := in.sections[i]
	data := make([]byte, s.size)
	err := job.Protect(func() error {
		_, err := io.ReadFull(io.NewSectionReader(s.source, s.offset, int64(s.size)), data)
		return err
	})
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && crc32.Checksum(data, castagnoli) != s.sum {
		err = errors.New("it has changed since the job first read it")
	}
	if err != nil {
		return nil, fmt.Errorf("read the input at byte %d again, to recover: %w", s.offset, err)
	}
	return data, nil
}
