package datafile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/compression"
	"github.com/phx-grid/phx/internal/files/tempfile"
)

// Input is one --in.
type Input struct {
	name string
	info fs.FileInfo
	// file is nil for a pipe or a device, which is opened when its turn comes: one
	// writer may be feeding several pipes in order.
	file        *os.File
	temp        *tempfile.File // see Measure
	compression string         // known in advance only for a regular file
}

// Open checks that name can be read. The name - is standard input.
func Open(name string) (in *Input, err error) {
	if in = (&Input{name: name}); name == "-" {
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
		// Reading the contents meets any error of these again.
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

// Reader returns the unpacked contents. A plain file is returned as it is, so that it
// can be read in place, without a copy.
func (in *Input) Reader(ctx context.Context) io.Reader {
	if in.info.Mode().IsRegular() && in.compression == "" {
		return in.file
	}
	unpack := sync.OnceValues(in.unpack)
	return Interruptible(ctx, files.Explained(func(p []byte) (int, error) {
		contents, err := unpack()
		if err != nil {
			return 0, err
		}
		return contents.Read(p)
	}, in.explain))
}

// Measure returns the size of [Input.Raw]. A pipe is read into a temporary file for that.
func (in *Input) Measure(ctx context.Context) (int64, error) {
	if !in.info.Mode().IsRegular() {
		if err := in.spool(ctx); err != nil {
			return 0, fmt.Errorf("cannot read %w", in.explain(err))
		}
	}
	return in.section().Size(), nil
}

func (in *Input) section() *io.SectionReader {
	start, _ := in.file.Seek(0, io.SeekCurrent) // standard input may be past its beginning
	return io.NewSectionReader(in.file, start, in.info.Size()-start)
}

// Raw returns a new reader of the contents as they are, once they have been measured. It
// fails before their end if the file has changed meanwhile.
func (in *Input) Raw() io.Reader {
	contents := in.section()
	return files.Explained(func(p []byte) (int, error) {
		n, err := contents.Read(p)
		if at, _ := contents.Seek(0, io.SeekCurrent); at == contents.Size() || err != nil {
			if now, _ := in.file.Stat(); !files.Unchanged(now, in.info) {
				return 0, errors.New("it has changed while it was being read")
			}
		}
		return n, err
	}, in.explain)
}

func (in *Input) spool(ctx context.Context) (err error) {
	if in.temp, err = tempfile.New(""); err != nil {
		return err
	}
	pipe := sync.OnceValues(in.open)
	if _, err = io.Copy(in.temp, Interruptible(ctx, func(p []byte) (int, error) {
		f, err := pipe()
		if err != nil {
			return 0, err
		}
		return f.Read(p)
	})); err != nil {
		return err
	}
	in.file = in.temp.File
	if in.info, err = in.file.Stat(); err == nil {
		_, err = in.file.Seek(0, io.SeekStart)
	}
	return err
}

// open waits for the writer of a pipe. The process's exit closes that, as a read may never return.
func (in *Input) open() (*os.File, error) {
	if in.file != nil {
		return in.file, nil
	}
	return os.Open(in.name)
}

func (in *Input) unpack() (io.Reader, error) {
	f, err := in.open()
	if err != nil {
		return nil, err
	}
	contents, _, err := compression.NewReader(f)
	if errors.Is(err, compression.ErrUnsupported) {
		err = fmt.Errorf("%w: unpack it into a pipe, and give --in -", err)
	}
	return contents, err
}

func (in *Input) explain(err error) error {
	return fmt.Errorf("%s: %w", in.name, files.WithoutPath(err))
}

// Close closes the file. It may be called again.
func (in *Input) Close() {
	if in.file.Close(); in.temp != nil {
		in.temp.Close()
	}
}

// Interruptible returns a reader or a writer that gives up when ctx ends, as one of a
// pipe or a terminal cannot. The call that it gives up is left to the process's exit.
func Interruptible(ctx context.Context, call files.IOFunc) files.IOFunc {
	return func(p []byte) (int, error) {
		var n int
		done := make(chan error, 1)
		go func() {
			var err error
			n, err = call(p)
			done <- err
		}()
		select {
		case err := <-done:
			return n, err
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}
