package spool

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

const (
	// A segment is full at minSegmentBytes, or at 1/segmentShare of all that is
	// on disk if that is more: a huge spool must not use up the descriptors.
	minSegmentBytes = 64 << 20
	segmentShare    = 16

	bufferBytes = 64 << 10
	cursorCount = 8 // readers that can take turns without evicting each other
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("a temporary file does not hold what was written to it")
)

// A segment is a file that holds the records from start to end.
type segment struct {
	file       *tempfile.File
	start, end Position
}

// A cursor reads ahead in a segment, from the record at next up to end.
type cursor struct {
	in        *bufio.Reader
	next, end Position
}

// disk holds a spool's older records. Each is a header (the two lengths and a
// checksum, padded to overheadBytes), the head and the body.
type disk struct {
	dir          string
	segmentBytes Position
	segments     []segment // oldest first
	out          *bufio.Writer
	cursors      []*cursor // oldest first
}

func checksum(r record) uint32 {
	return crc32.Update(crc32.Update(uint32(r.at), castagnoli, r.head), castagnoli, r.body)
}

// write adds records that follow those on disk: all of them, or none.
func (d *disk) write(records []record) error {
	s, err := d.segmentFor(records[0].at)
	if err != nil {
		return err
	}
	if d.out == nil {
		d.out = bufio.NewWriterSize(nil, bufferBytes)
	}
	d.out.Reset(io.NewOffsetWriter(s.file, int64(s.end-s.start)))
	var header [overheadBytes]byte
	for _, r := range records {
		binary.LittleEndian.PutUint32(header[0:], uint32(len(r.head)))
		binary.LittleEndian.PutUint32(header[4:], uint32(len(r.body)))
		binary.LittleEndian.PutUint32(header[8:], checksum(r))
		for _, part := range [][]byte{header[:], r.head, r.body} {
			_, _ = d.out.Write(part) // Flush reports it
		}
	}
	if err := d.out.Flush(); err != nil {
		return err
	}
	s.end = records[len(records)-1].end()
	return nil
}

// segmentFor returns the segment to which the record at a position is added.
func (d *disk) segmentFor(at Position) (*segment, error) {
	if n := len(d.segments); n > 0 {
		last := &d.segments[n-1]
		if last.end == at && at-last.start < max(d.segmentBytes, (at-d.segments[0].start)/segmentShare) {
			return last, nil
		}
	}
	file, err := tempfile.New(d.dir)
	if err != nil {
		return nil, err
	}
	d.segments = append(d.segments, segment{file, at, at})
	return &d.segments[len(d.segments)-1], nil
}

func (d *disk) read(at Position) (record, error) {
	c := d.cursorAt(at)
	if c == nil {
		return record{}, errDamaged
	}
	c.next = c.end // so that it is not used again after an error
	var header [overheadBytes]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return record{}, err
	}
	head, body := binary.LittleEndian.Uint32(header[0:]), binary.LittleEndian.Uint32(header[4:])
	if at+overheadBytes+Position(head)+Position(body) > c.end {
		return record{}, errDamaged
	}
	r := record{at, make([]byte, head), make([]byte, body)}
	for _, part := range [][]byte{r.head, r.body} {
		if _, err := io.ReadFull(c.in, part); err != nil {
			return record{}, err
		}
	}
	if checksum(r) != binary.LittleEndian.Uint32(header[8:]) {
		return record{}, errDamaged
	}
	c.next = r.end()
	return r, nil
}

// cursorAt returns a cursor whose next record is at a position, or nil if no segment has it.
func (d *disk) cursorAt(at Position) *cursor {
	if i := slices.IndexFunc(d.cursors, func(c *cursor) bool { return c.next == at && at < c.end }); i >= 0 {
		return d.cursors[i]
	}
	for _, s := range d.segments {
		if s.start <= at && at < s.end {
			c := &cursor{bufio.NewReaderSize(io.NewSectionReader(s.file, int64(at-s.start), int64(s.end-at)), bufferBytes), at, s.end}
			d.cursors = append(d.cursors[max(len(d.cursors)+1-cursorCount, 0):], c)
			return c
		}
	}
	return nil
}

// trim closes the segments that hold nothing from before on.
func (d *disk) trim(before Position) {
	for len(d.segments) > 0 && d.segments[0].end <= before {
		_ = d.segments[0].file.Close() // nothing in it is wanted
		d.segments = slices.Delete(d.segments, 0, 1)
	}
}
