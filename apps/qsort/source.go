package qsort

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
)

// smallInput is read into memory. That also serves the files of /proc and /sys,
// whose sizes mean nothing.
const smallInput = 1 << 20

// source is the input in a form that has a size, which the cells are laid out for,
// and that a recovery can read again.
type source struct {
	*io.SectionReader
	copy *os.File // if one had to be made
}

func openSource(ctx context.Context, in io.Reader) (*source, error) {
	if f, ok := in.(*os.File); ok {
		if rest := restOf(f); rest != nil {
			return &source{SectionReader: rest}, nil
		}
	}
	data, err := io.ReadAll(io.LimitReader(in, smallInput+1))
	if err != nil {
		return nil, fmt.Errorf("read the input: %w", err)
	}
	if len(data) <= smallInput {
		return &source{SectionReader: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}, nil
	}

	s := &source{}
	if s.copy, err = os.CreateTemp("", "phx-qsort-*"); err != nil {
		return nil, noPlace(err)
	}
	_ = os.Remove(s.copy.Name()) // where an open file can be removed, not even a crash leaves it behind
	if err := s.fill(ctx, in, data); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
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

// fill copies what has been read into buffer, and then the rest of in.
func (s *source) fill(ctx context.Context, in io.Reader, buffer []byte) error {
	var size int64
	var readErr error
	for n := len(buffer); ctx.Err() == nil; n, readErr = in.Read(buffer) {
		if _, err := s.copy.Write(buffer[:n]); err != nil {
			return noPlace(err)
		}
		if size += int64(n); readErr == io.EOF {
			s.SectionReader = io.NewSectionReader(s.copy, 0, size)
			return nil
		}
		if readErr != nil {
			return fmt.Errorf("read the input: %w", readErr)
		}
	}
	return context.Cause(ctx)
}

func noPlace(err error) error {
	return fmt.Errorf("the input can be read only once, and there is no place for a copy: %w; make room, or name another folder with TMPDIR", err)
}

func (s *source) close() {
	if s.copy != nil {
		s.copy.Close()
		_ = os.Remove(s.copy.Name()) // elsewhere it is gone already
	}
}
