package lu

// This file carries dense input to the cells, as bare numbers.

import (
	"context"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// slab is a rectangle of numbers, whose top left corner lies at (row, col). Its data has their parts.
type slab struct {
	row, col, rows, cols, parts int
	// down and across are the steps in data to the next row and the next column.
	down, across int
	data         []float64
}

// slabOf views m as the slab at (row, col).
func slabOf[T Number](m kernel.Of[T], row, col int) slab {
	parts := kernel.Parts[T]()
	return slab{row, col, m.Rows, m.Cols, parts, parts * m.Stride, parts, kernel.Doubles(m.Data)}
}

// from returns the data from a number on.
func (s slab) from(row, col int) []float64 { return s.data[(row-s.row)*s.down+(col-s.col)*s.across:] }

func (s slab) at(row, col int) complex128 {
	var parts [2]float64
	copy(parts[:s.parts], s.from(row, col))
	return complex(parts[0], parts[1])
}

// appendRow appends the parts of a row's numbers, from the column left up to right.
func (s slab) appendRow(to []float64, row, left, right int) []float64 {
	data := s.from(row, left)
	if s.across == s.parts {
		return append(to, data[:(right-left)*s.parts]...)
	}
	for j := range right - left {
		for part := range s.parts {
			to = append(to, data[j*s.across+part])
		}
	}
	return to
}

// slabLines says how many rows or columns of a length make a slab: a mebibyte, or
// more where that would give each cell only a sliver.
func slabLines(length int) int { return max(16, 1<<17/length) }

// patchHead counts the numbers before a patch's rows: the local row and column of
// its corner, and its width. Each part of a number counts as a column.
const patchHead = 3

// sendSlab sends each cell its patch of a slab of the augmented matrix.
func (d driver[T]) sendSlab(ctx context.Context, s slab) error {
	patches := make([][]float64, d.classes)
	for left, end := s.col, s.col+s.cols; left < end; {
		col := d.blockColumn(left)
		right := min(end, d.firstColumn(col)+d.width(col))
		// A class's share of consecutive rows has consecutive local indices.
		for row := s.row; row < s.row+s.rows; row++ {
			class, index := d.local(row)
			patch := patches[class]
			if len(patch) == 0 {
				patch = append(patch, float64(index), float64(s.parts*(left-d.firstColumn(col))), float64(s.parts*(right-left)))
			}
			patches[class] = s.appendRow(patch, row, left, right)
		}
		for class, patch := range patches {
			if len(patch) == 0 {
				continue
			}
			if err := d.job.Send(ctx, d.id(class, col), kindPatch.tag(0), bytesOf(patch)); err != nil {
				return err
			}
			patches[class] = patch[:0]
		}
		left = right
	}
	return nil
}

// addPatch adds, as entries do, so that −0 becomes 0 in every format.
func (s *tileCell[T]) addPatch(patch []float64) {
	row, col := int(patch[0]), int(patch[1])
	numbers := kernel.Dense(patch[patchHead:], int(patch[2]))
	for i := range numbers.Rows {
		to := kernel.Doubles(s.tiles.Row(row + i))[col:]
		for j, v := range numbers.Row(i) {
			to[j] += v
		}
	}
}
