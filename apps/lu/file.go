package lu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/apps/internal/mtx"
	"github.com/phx-grid/phx/apps/internal/npy"
	"github.com/phx-grid/phx/internal/files/compression"
	"github.com/phx-grid/phx/internal/files/tempfile"
)

// matrixFile is a Matrix Market or NumPy file that can be read more than once.
type matrixFile struct {
	path string
	shape
	file *os.File
	// If file is a stream, spool has a copy of what was read, and unread adds the rest to that.
	spool  *tempfile.File
	unread io.Reader
}

type shape struct {
	rows, cols int64
	// vector is set for NumPy's array of one dimension, which is one column.
	vector  bool
	complex bool
}

func (s shape) String() string {
	if s.vector {
		return fmt.Sprintf("a vector of %d", s.rows)
	}
	return fmt.Sprintf("%d × %d", s.rows, s.cols)
}

// sink takes the numbers of a file, to add them to a matrix of zeros.
type sink struct {
	// entry gets no zeros.
	entry func(row, col int, value complex128) error
	// slab must not keep the data.
	slab func(slab) error
}

// source streams a whole matrix into a sink, as often as it is called.
type source func(context.Context, sink) error

// contents streams what follows a file's header into a sink.
type contents func(sink) error

// isStream reports whether reading path would use it up.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeCharDevice) != 0
}

func (f *matrixFile) open(ctx context.Context) (err error) {
	if f.file, err = os.Open(f.path); err != nil {
		return err
	}
	if isStream(f.path) {
		if f.spool, err = tempfile.New(""); err != nil {
			return fmt.Errorf("%s can be read only once, and there is no place for a copy: %w", f.path, err)
		}
		// A MultiReader remembers the end, which a terminal says only once.
		f.unread = io.MultiReader(io.TeeReader(f.file, f.spool))
	}
	return f.interruptibly(ctx, func() (err error) {
		f.shape, _, err = f.readHeader()
		return err
	})
}

// readHeader begins a pass. It tells the format by the contents, as a pipe has no name to go by.
func (f *matrixFile) readHeader() (shape, contents, error) {
	var src io.Reader = io.NewSectionReader(f.file, 0, math.MaxInt64)
	if f.spool != nil {
		src = io.MultiReader(io.NewSectionReader(f.spool, 0, math.MaxInt64), f.unread)
	}
	plain, packed, err := compression.NewReader(src)
	var head []byte
	if err == nil {
		head, err = plain.Peek(len(npy.Magic))
	}
	switch {
	case packed == "zip":
		return shape{}, nil, fmt.Errorf("%s: this is an .npz or zip archive: unzip it, or save the one array with numpy.save", f.path)
	case errors.Is(err, compression.ErrUnsupported):
		return shape{}, nil, fmt.Errorf("%s: %w: unpack it first", f.path, err)
	case err != nil && !errors.Is(err, io.EOF):
		return shape{}, nil, fmt.Errorf("%s: %w", f.path, err)
	case len(head) == 0:
		return shape{}, nil, fmt.Errorf("%s: the file is empty", f.path)
	}
	// Where the contents are of neither format, the name decides whose error suits.
	if string(head) != npy.Magic && (filepath.Ext(f.path) != ".npy" || bytes.Contains(head, []byte("%"))) {
		r, err := mtx.NewReader(plain, f.path)
		if err != nil {
			return shape{}, nil, err
		}
		rows, cols := r.Size()
		return shape{rows: rows, cols: cols, complex: r.Complex()}, func(to sink) error { return r.Read(to.entry) }, nil
	}
	r, err := npy.NewReader(plain, f.path)
	if err != nil {
		return shape{}, nil, err
	}
	if info, statErr := f.file.Stat(); statErr == nil && info.Mode().IsRegular() && packed == "" {
		err = r.CheckLength(info.Size())
	}
	return shape{r.Rows, r.Cols, r.Vector, r.Complex()}, func(to sink) error { return streamSlabs(r, to) }, err
}

// streamSlabs reads some of the file's lines at a time, which are rows or columns.
func streamSlabs(r *npy.Reader, to sink) error {
	lines, length := int(r.Rows), int(r.Cols)
	if r.ByColumns {
		lines, length = length, lines
	}
	most, parts := min(slabLines(length), lines), variant{complex: r.Complex()}.parts()
	data := make([]float64, most*length*parts)
	for line := 0; line < lines; line += most {
		count := min(most, lines-line)
		s := slab{row: line, rows: count, cols: length, parts: parts, down: length * parts, across: parts, data: data[:count*length*parts]}
		if r.ByColumns {
			s = slab{col: line, rows: length, cols: count, parts: parts, down: parts, across: length * parts, data: s.data}
		}
		if err := r.Read(s.data); err != nil {
			return err
		}
		if err := to.slab(s); err != nil {
			return err
		}
	}
	return nil
}

// read streams the whole file into a sink.
func (f *matrixFile) read(ctx context.Context, to sink) error {
	return f.interruptibly(ctx, func() error {
		shape, stream, err := f.readHeader()
		if err != nil {
			return err
		}
		if shape != f.shape {
			return fmt.Errorf("%s changed while the job ran", f.path)
		}
		return stream(to)
	})
}

// readEntries gives add the numbers of a source that are not zero.
func readEntries(ctx context.Context, from source, add func(row, col int, value complex128) error) error {
	return from(ctx, sink{entry: add, slab: func(s slab) error {
		for i := s.row; i < s.row+s.rows; i++ {
			for j := s.col; j < s.col+s.cols; j++ {
				value := s.at(i, j)
				if value == 0 {
					continue
				}
				if err := add(i, j, value); err != nil {
					return err
				}
			}
		}
		return nil
	}})
}

// interruptibly runs read, and closes the file under it if ctx ends: a pipe may
// keep it waiting for ever.
func (f *matrixFile) interruptibly(ctx context.Context, read func() error) error {
	stop := context.AfterFunc(ctx, func() { f.file.Close() })
	err := read()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

func (f *matrixFile) close() {
	if f == nil || f.file == nil {
		return
	}
	f.file.Close()
	if f.spool != nil {
		f.spool.Close()
	}
}
