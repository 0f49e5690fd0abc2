package lu

import (
	"unsafe"
)

// kind says what a message is. Its tag holds the kind and a step.
//
// Checkpoints hold messages, so the kinds and their number belong to the [format].
type kind uint8

const (
	kindNone kind = iota

	// A cell takes these at any time.
	kindClear    // driver → cell: become zeros
	kindGenerate // driver → cell: become the formula's matrix, or else the random one of this seed
	kindEntries  // driver → cell: add these entries
	kindPatch    // driver → cell: add this rectangle
	kindKernels  // driver → along each class → the last column → driver: the kernels
	kindAck      // cell → a later panel: this cell is through the step

	// A cell takes vectors and then sums, by turns. In place of a step they have a batch.
	kindVectors // driver → column: its rows of the vectors
	kindScan    // driver → along a class → driver: a partial scan
	kindProduct // as kindScan, with the sums of −Av

	// A cell takes these one by one, in this order within a step.
	kindStart  // driver → first column
	kindPivots // panel → later columns: the step's moves. If the factors are kept, to all others and the driver
	kindRows   // within a column: the rows that change class
	kindL11    // panel → the diagonal's class: the diagonal tile
	kindU      // the diagonal's class → its column: the solved tile
	kindL21    // panel → a class: its rows of L
	kindPart   // column → its diagonal cell: rows of the panel

	// The step of these is the column of the right-hand sides that they solve for.
	kindGo // driver → that column: its turn has come
	kindX  // diagonal cell → its column and the driver: a block of the solution
	kindY  // leftwards along a class: what remains of the right-hand sides

	// These end the job. In place of a step they have a column of the matrix.
	kindZeroPivot // panel → driver
	kindOverflow  // panel → driver

	kindCount
)

// These came with format 3. A cell takes them at any time once it has joined its group.
// In place of a step, the last three have a [pass.step].
const (
	kindDiagonal = kindCount + iota // panel → driver: the diagonal of U, if the factors are kept
	kindSquare                      // cell → its keeper: its tiles of the square
	kindSides                       // driver or right-hand sides → keeper: a class's rows of them
	kindUnknowns                    // keeper → cells: what their tiles are to be multiplied by
	kindTerms                       // cell → keeper: the products
)

// laterTags is where the tags of those kinds begin, beyond all the others.
const laterTags = 1 << 27

// kindScale goes from the driver to a cell at any time: multiply your rows, and then
// your columns, by 2 to these powers. It reuses the number of kindNone, which is never
// sent, as adding a kind would change the tags in format 1 checkpoints.
const kindScale = kindNone

// rewind, as the step of kindClear, keeps the tiles and has the cell await a new factorization.
const rewind = 1

func (k kind) tag(step int) int {
	return int(k/kindCount)*laterTags + step*int(kindCount) + int(k%kindCount)
}

func splitTag(tag int) (k kind, step int) {
	return kind(tag/laterTags)*kindCount + kind(tag%laterTags%int(kindCount)), tag % laterTags / int(kindCount)
}

// entry is a number to add to a cell, at a local place. The parts of a complex number
// are two entries, in columns of their own.
type entry struct {
	row, col int32
	value    float64
}

// move says that pivoting takes a row of the matrix to another place.
type move struct{ from, to int32 }

// element is what messages are arrays of. They travel as they lie in memory, so
// that a panel is used in place; the platforms of phx are all little-endian.
type element interface {
	float64 | complex128 | uint64 | int32 | entry | move
}

func bytesOf[T element](s []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(one)))
}

// view is the inverse of bytesOf. The runtime keeps a message's alignment.
func view[T element](data []byte) []T {
	var one T
	if len(data) < int(unsafe.Sizeof(one)) {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(one)))
}
