package qsort

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sort"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
)

// smallInput is read into memory. That also serves the files of /proc and /sys,
// whose sizes mean nothing.
const smallInput = 1 << 20

// source is the inputs, one after the other, in a form that has a size, which the
// cells are laid out for, and that a recovery can read again.
type source struct {
	parts []part
	size  int64

	// header is no part of the parts. headerless counts the inputs that begin with another line.
	header     []byte
	headerless int

	inMemory int            // bytes, at most smallInput
	copy     *tempfile.File // of the other inputs that cannot be read in place
	copied   int64
}

// part is an input, or the newline that one lacks. It is never empty.
type part struct {
	*io.SectionReader
	start int64
}

func openSource(ctx context.Context, inputs []io.Reader, withHeader bool) (*source, error) {
	s := &source{}
	for _, in := range inputs {
		added, err := s.open(ctx, in)
		if err == nil && withHeader {
			added, err = s.cutHeader(added)
		}
		if err == nil {
			err = s.add(added)
		}
		if err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// add appends an input, which begins a new line.
func (s *source) add(in *io.SectionReader) error {
	if s.size > 0 {
		var last [1]byte
		if err := readAt(s, last[:], s.size-1); err != nil {
			return err
		}
		if last[0] != '\n' {
			s.append(inMemory(newline))
		}
	}
	s.append(in)
	return nil
}

func inMemory(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// open returns an input in a form that can be read again.
func (s *source) open(ctx context.Context, in io.Reader) (*io.SectionReader, error) {
	if f, ok := in.(*os.File); ok {
		if rest := restOf(f); rest != nil {
			return rest, nil
		}
	}
	return s.read(files.IOFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return files.Explained(in.Read, unreadable)(p)
	}))
}

// read takes an input into memory or, if it does not fit, into the copy.
func (s *source) read(in io.Reader) (*io.SectionReader, error) {
	room := smallInput - s.inMemory
	data, err := io.ReadAll(io.LimitReader(in, int64(room)+1))
	if err != nil || len(data) <= room {
		s.inMemory += len(data)
		return inMemory(data), err
	}
	if s.copy == nil {
		if s.copy, err = tempfile.New(""); err != nil {
			return nil, noPlace(err)
		}
	}
	whole := files.IOFunc(io.MultiReader(bytes.NewReader(data), in).Read) // without its WriteTo, which has a small buffer
	size, err := io.CopyBuffer(files.Explained(s.copy.Write, noPlace), whole, make([]byte, blockBytes))
	s.copied += size
	return io.NewSectionReader(s.copy, s.copied-size, size), err
}

func (s *source) append(in *io.SectionReader) {
	if in.Size() > 0 {
		s.parts = append(s.parts, part{in, s.size})
		s.size += in.Size()
	}
}

// ReadAt ends early if a file has become shorter.
func (s *source) ReadAt(p []byte, offset int64) (n int, err error) {
	first := sort.Search(len(s.parts), func(i int) bool { return s.parts[i].start+s.parts[i].Size() > offset })
	for _, part := range s.parts[first:] {
		at := offset + int64(n) - part.start
		want := int(min(int64(len(p)-n), part.Size()-at))
		got, err := part.ReadAt(p[n:n+want], at)
		if n += got; got < want {
			return n, err
		}
		if n == len(p) {
			return n, nil
		}
	}
	return n, io.EOF
}

// restOf returns what is left of a large regular file, or nil for any other. It
// leaves the file at its end, as reading it would.
func restOf(f *os.File) *io.SectionReader {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil || info.Size()-start <= smallInput {
		return nil
	}
	if _, err := f.Seek(info.Size(), io.SeekStart); err != nil {
		return nil
	}
	return io.NewSectionReader(f, start, info.Size()-start)
}

func unreadable(err error) error { return fmt.Errorf("read the input: %w", err) }

func noPlace(err error) error {
	return fmt.Errorf("there is no place for a copy of the input: %w; make room, or name another folder with TMPDIR", err)
}

func (s *source) close() {
	if s.copy != nil {
		s.copy.Close()
	}
}
