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

	windowBytes = 64 << 10
	windowCount = 8 // readers that can take turns without evicting each other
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

// A window is a copy of part of a segment, read ahead.
type window struct {
	start Position
	data  []byte
}

// disk holds a spool's older records. Each is a header (the two lengths and a
// checksum, padded to overheadBytes), the head and the body.
type disk struct {
	dir          string
	segmentBytes Position
	segments     []segment // oldest first
	out          *bufio.Writer
	windows      [windowCount]window // most recently used first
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
		d.out = bufio.NewWriterSize(nil, windowBytes)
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
	i := slices.IndexFunc(d.segments, func(s segment) bool { return s.start <= at && at+overheadBytes <= s.end })
	if i < 0 {
		return record{}, errDamaged
	}
	s := d.segments[i]
	var header [overheadBytes]byte
	if err := d.fill(header[:], s, at); err != nil {
		return record{}, err
	}
	headAt := at + overheadBytes
	bodyAt := headAt + Position(binary.LittleEndian.Uint32(header[0:]))
	end := bodyAt + Position(binary.LittleEndian.Uint32(header[4:]))
	if end > s.end {
		return record{}, errDamaged
	}
	r := record{at, make([]byte, bodyAt-headAt), make([]byte, end-bodyAt)}
	if err := errors.Join(d.fill(r.head, s, headAt), d.fill(r.body, s, bodyAt)); err != nil {
		return record{}, err
	}
	if checksum(r) != binary.LittleEndian.Uint32(header[8:]) {
		return record{}, errDamaged
	}
	return r, nil
}

// fill reads p from a position in s, through a window unless p is large.
func (d *disk) fill(p []byte, s segment, at Position) error {
	if len(p) == 0 || len(p) > windowBytes/2 {
		_, err := s.file.ReadAt(p, int64(at-s.start))
		return err
	}
	i := slices.IndexFunc(d.windows[:], func(w window) bool {
		return w.start <= at && at+Position(len(p)) <= w.start+Position(len(w.data))
	})
	if i < 0 {
		i = windowCount - 1
		w := &d.windows[i]
		w.start, w.data = at, slices.Grow(w.data[:0], windowBytes)[:min(windowBytes, s.end-at)]
		if _, err := s.file.ReadAt(w.data, int64(at-s.start)); err != nil {
			w.data = w.data[:0]
			return err
		}
	}
	w := d.windows[i]
	copy(d.windows[1:], d.windows[:i])
	d.windows[0] = w
	copy(p, w.data[at-w.start:])
	return nil
}

// trim closes the segments that hold nothing from before on.
func (d *disk) trim(before Position) {
	for len(d.segments) > 0 && d.segments[0].end <= before {
		_ = d.segments[0].file.Close() // nothing in it is wanted
		d.segments = slices.Delete(d.segments, 0, 1)
	}
}
