package lu

import (
	"context"
	"fmt"
)

// system is a job's input, with its headers read and found right.
type system struct {
	layout
	classesGiven bool
	seed         uint64
	matrix, rhs  *matrixFile // nil if A is no file, and for b = A·1
	// source reads A on the driver, unless it is random. If it is generated, the cells need no source.
	source    source
	generated bool
}

// open reads the headers. The caller must close s, also after an error.
func (s *system) open(ctx context.Context, cfg Config) (err error) {
	s.seed, s.generated, s.classesGiven = cfg.Seed, cfg.Matrix == "", cfg.RowClasses > 0
	v, n, nrhs := variant{format: format, complex: cfg.Complex}, int64(cfg.N), int64(1)
	if cfg.Matrix != "" {
		s.matrix = &matrixFile{path: cfg.Matrix}
		if err := s.matrix.open(ctx); err != nil {
			return err
		}
		if n = s.matrix.rows; n != s.matrix.cols || s.matrix.vector {
			return s.withPath(fmt.Errorf("the matrix is not square: it is %v", s.matrix.shape))
		}
		v.complex, s.source = s.matrix.complex, s.matrix.read
	}
	if cfg.RHS != "" {
		s.rhs = &matrixFile{path: cfg.RHS}
		if err := s.rhs.open(ctx); err != nil {
			return err
		}
		if err := checkRHS(s.rhs.shape, n); err != nil {
			return fmt.Errorf("%s: the right-hand side is %v, and %w", cfg.RHS, s.rhs.shape, err)
		}
		// For a real A, the parts of a complex b are two real right-hand sides.
		if nrhs = s.rhs.cols; s.rhs.complex && !v.complex {
			nrhs *= 2
		}
	}
	if s.layout, err = newLayout(v, n, int(nrhs), cfg.Block, cfg.rowClasses(n)); err != nil {
		return s.withPath(err)
	}
	return nil
}

// acceptParams reports whether a checkpoint's parameters are this system's, and if so takes
// over their layout. That may have an earlier format, or another default of the row classes.
func (s *system) acceptParams(stored []byte) bool {
	old, err := parseParams(stored)
	if err != nil || old.complex != s.complex || old.n != s.n || old.nrhs != s.nrhs || old.block != s.block ||
		s.classesGiven && old.classes != s.classes {
		return false
	}
	s.layout = old
	return true
}

// partsOfX is 2 if A or b is complex, and otherwise 1.
func (s *system) partsOfX() int {
	if s.rhs != nil && s.rhs.complex {
		return 2
	}
	return s.parts()
}

func checkRHS(b shape, n int64) error {
	switch {
	case b.rows != n && b.cols == n && !b.vector:
		return fmt.Errorf("must have %d rows to fit the matrix: transpose it", n)
	case b.rows != n:
		return fmt.Errorf("must have %d rows to fit the matrix", n)
	case b.cols < 1 || b.cols > maxOrder:
		return fmt.Errorf("must have from 1 to %d columns", maxOrder)
	}
	return nil
}

// withPath names the matrix's file in an error.
func (s *system) withPath(err error) error {
	if s.matrix == nil {
		return err
	}
	return fmt.Errorf("%s: %w", s.matrix.path, err)
}

func (s *system) close() {
	s.matrix.close()
	s.rhs.close()
}
