package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/compression"
)

// sortInput is one --in of qsort. Reading it gives its lines, unpacked.
type sortInput struct {
	name string
	info fs.FileInfo
	// file is nil for a pipe or a device, which is opened when its turn comes: one
	// writer may be feeding several pipes in order.
	file        *os.File
	compression string // known in advance only for a regular file
	lines       io.Reader
}

func openSortInput(name string) (in *sortInput, err error) {
	if in = (&sortInput{name: name}); name == "-" {
		in.file = os.Stdin
		in.info, err = in.file.Stat()
	} else if in.info, err = os.Stat(name); err == nil && in.info.Mode().IsRegular() {
		in.file, err = os.Open(name)
	}
	switch {
	case err != nil:
	case in.info.IsDir():
		err = errors.New("it is a folder")
	case in.info.Mode().IsRegular():
		// Reading the lines meets any error of these again.
		head := make([]byte, compression.MagicBytes)
		start, _ := in.file.Seek(0, io.SeekCurrent)
		n, _ := in.file.ReadAt(head, start)
		in.compression = compression.Of(head[:n])
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %w", in.explain(err))
	}
	return in, nil
}

// reader returns a plain file as it is, so that it is sorted without a copy.
func (in *sortInput) reader(ctx context.Context) io.Reader {
	if in.info.Mode().IsRegular() && in.compression == "" {
		return in.file
	}
	return interruptible{ctx, in.read}
}

func (in *sortInput) read(p []byte) (n int, err error) {
	if in.lines == nil {
		in.lines, err = in.unpack()
	}
	if err == nil {
		n, err = in.lines.Read(p)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, in.explain(err)
}

func (in *sortInput) unpack() (_ io.Reader, err error) {
	f := in.file
	if f == nil {
		// The process's exit closes it, as a read may never return.
		if f, err = os.Open(in.name); err != nil {
			return nil, err
		}
	}
	lines, _, err := compression.NewReader(f)
	if errors.Is(err, compression.ErrUnsupported) {
		return nil, fmt.Errorf("%w: unpack it into a pipe, and give --in -", err)
	} else if err != nil {
		return nil, err
	}
	return lines, nil
}

func (in *sortInput) explain(err error) error {
	return fmt.Errorf("%s: %w", in.name, files.WithoutPath(err))
}

func (in *sortInput) close() {
	if in.file != nil {
		in.file.Close()
	}
}
