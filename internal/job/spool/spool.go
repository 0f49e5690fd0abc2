// Package spool keeps an append-only log of records that may be far larger
// than memory. A job's driver uses it to remember the input and output that a
// recovery must replay.
//
// The newest records stay in memory, uncopied. Older ones go to unlinked
// temporary files, so nothing is left behind when the process is killed.
package spool

import (
	"cmp"
	"fmt"
	"slices"
)

// Position is a record's place in a spool. The first is 0, and each record
// adds its size and a few dozen bytes for bookkeeping.
type Position int64

const (
	// overheadBytes is what a record costs in memory beyond its contents. Its
	// header on disk is as long, so that a position is also a file offset.
	overheadBytes = 56
	// batchBytes is how far a spill goes below the memory limit, so that tiny
	// records do not cost a system call each.
	batchBytes = 1 << 20
)

type record struct {
	at         Position
	head, body []byte
}

func (r record) end() Position { return r.at + Position(overheadBytes+len(r.head)+len(r.body)) }

// Spool is an append-only log of records, each a head and a body. It is not
// safe for concurrent use.
type Spool struct {
	memoryBytes int64
	disk        disk
	recent      []record // those after the disk's, oldest first
	start, end  Position // records that begin before start are trimmed
}

// New returns an empty spool that keeps up to memory bytes in memory and the
// rest in dir, or in tempfile.Dir if dir is empty. It touches no file until
// memory is exceeded.
func New(dir string, memory int64) *Spool {
	return &Spool{
		memoryBytes: memory,
		disk:        disk{dir: dir, segmentBytes: minSegmentBytes},
	}
}

// Append adds a record of less than 2 GiB at [Spool.End]. It keeps both slices, which
// the caller must not change afterwards. After an error the spool is as it was.
func (s *Spool) Append(head, body []byte) error {
	r := record{s.end, head, body}
	s.recent = append(s.recent, r)
	if err := s.spill(r.end()); err != nil {
		s.recent = slices.Delete(s.recent, len(s.recent)-1, len(s.recent))
		return fmt.Errorf("keep the job's messages on disk: %w; make room there, or name another folder with TMPDIR or --checkpoint-dir", err)
	}
	s.end = r.end()
	return nil
}

// spill moves the oldest records to disk if those up to end exceed the limit.
func (s *Spool) spill(end Position) error {
	if int64(end-s.recent[0].at) <= s.memoryBytes {
		return nil
	}
	keepBytes := s.memoryBytes - min(s.memoryBytes/4, batchBytes)
	n, _ := s.find(end - Position(keepBytes))
	if err := s.disk.write(s.recent[:n]); err != nil {
		return err
	}
	s.forget(n)
	return nil
}

// find returns how many of the records in memory begin before at, and whether
// the next begins exactly there.
func (s *Spool) find(at Position) (int, bool) {
	return slices.BinarySearchFunc(s.recent, at, func(r record, at Position) int { return cmp.Compare(r.at, at) })
}

func (s *Spool) forget(n int) {
	clear(s.recent[:n])
	s.recent = s.recent[n:]
}

// End returns the position that the next record will have.
func (s *Spool) End() Position { return s.end }

// Read returns the record at a position, and the position of the next. The
// slices are read-only. A body that comes from disk has an allocation of its
// own. Reading in order is cheap, also for several readers that take turns.
func (s *Spool) Read(at Position) (head, body []byte, next Position, err error) {
	i, inMemory := s.find(at)
	if inMemory {
		r := s.recent[i]
		return r.head, r.body, r.end(), nil
	}
	if at < s.start || at >= s.end || i > 0 {
		return nil, nil, 0, fmt.Errorf("the spool has no record at %d: it holds those from %d to %d", at, s.start, s.end)
	}
	r, err := s.disk.read(at)
	if err != nil {
		return nil, nil, 0, fmt.Errorf("read the job's messages back from disk: %w; check that disk, or name another folder with TMPDIR or --checkpoint-dir", err)
	}
	return r.head, r.body, r.end(), nil
}

// Trim forgets the records that begin before a position, and frees their
// memory and the files that hold nothing else.
func (s *Spool) Trim(before Position) {
	s.start = max(s.start, min(before, s.end))
	n, _ := s.find(s.start)
	s.forget(n)
	s.disk.trim(s.start)
}

// Close forgets every record and frees the files.
func (s *Spool) Close() { s.Trim(s.end) }
