package lu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/phx-grid/phx/apps/internal/mtx"
)

// system is a job's input, with its headers read and found right.
type system struct {
	layout
	seed        uint64
	matrix, rhs *matrixFile // nil for a random A, and for b = A·1
}

func openSystem(ctx context.Context, cfg Config) (*system, error) {
	s := &system{seed: cfg.Seed}
	if err := s.open(ctx, cfg); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *system) open(ctx context.Context, cfg Config) (err error) {
	n := int64(cfg.N)
	if cfg.Matrix != "" {
		s.matrix = &matrixFile{path: cfg.Matrix}
		if err := s.matrix.open(ctx); err != nil {
			return err
		}
		if n = s.matrix.rows; n != s.matrix.cols {
			return s.blame(fmt.Errorf("the matrix is not square: it is %d × %d", n, s.matrix.cols))
		}
	}
	if s.layout, err = newLayout(n, cfg.Block, cfg.rowClasses(n)); err != nil {
		return s.blame(err)
	}
	if cfg.RHS != "" {
		s.rhs = &matrixFile{path: cfg.RHS}
		if err := s.rhs.open(ctx); err != nil {
			return err
		}
		if s.rhs.rows != n || s.rhs.cols != 1 {
			return fmt.Errorf("%s: the right-hand side is %d × %d, and must be %d × 1 to fit the matrix", cfg.RHS, s.rhs.rows, s.rhs.cols, n)
		}
	}
	return nil
}

// blame names the matrix's file in an error.
func (s *system) blame(err error) error {
	if s.matrix == nil {
		return err
	}
	return fmt.Errorf("%s: %w", s.matrix.path, err)
}

func (s *system) close() {
	s.matrix.close()
	s.rhs.close()
}

// matrixFile is a Matrix Market file that can be read more than once.
type matrixFile struct {
	path       string
	rows, cols int64
	file       *os.File
	// spool has a copy of what was read, if file is a stream.
	spool *os.File
	// first has read the header, and serves the first pass.
	first *mtx.Reader
}

// isStream reports whether reading path would use it up.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeCharDevice) != 0
}

func (f *matrixFile) open(ctx context.Context) (err error) {
	if f.file, err = os.Open(f.path); err != nil {
		return err
	}
	var src io.Reader = f.file
	if isStream(f.path) {
		if f.spool, err = os.CreateTemp("", "phx-lu-*.mtx"); err != nil {
			return fmt.Errorf("%s can be read only once, and there is no place for a copy: %w", f.path, err)
		}
		// Where an open file can be removed, not even a crash leaves it behind.
		_ = os.Remove(f.spool.Name())
		src = io.TeeReader(f.file, f.spool)
	}
	return f.interruptibly(ctx, func() (err error) {
		if f.first, err = mtx.NewReader(src, f.path); err == nil {
			f.rows, f.cols = f.first.Size()
		}
		return err
	})
}

// each calls visit with every entry, from the start of the file.
func (f *matrixFile) each(ctx context.Context, visit func(mtx.Entry) error) error {
	return f.interruptibly(ctx, func() error {
		r, err := f.reader()
		for err == nil {
			var e mtx.Entry
			if e, err = r.Next(); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = visit(e)
			}
		}
		return err
	})
}

func (f *matrixFile) reader() (*mtx.Reader, error) {
	if r := f.first; r != nil {
		f.first = nil
		return r, nil
	}
	src := cmp.Or(f.spool, f.file)
	if _, err := src.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	r, err := mtx.NewReader(src, f.path)
	if err != nil {
		return nil, err
	}
	if rows, cols := r.Size(); rows != f.rows || cols != f.cols {
		return nil, fmt.Errorf("%s changed while the job ran", f.path)
	}
	return r, nil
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
		_ = os.Remove(f.spool.Name()) // gone already, except on Windows
	}
}
