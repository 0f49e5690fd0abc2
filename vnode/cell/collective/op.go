package collective

import (
	"fmt"

	"github.com/phx-grid/phx/vnode/cell"
)

// Op combines the data of two runs of cells, of which left has the lower IDs. It
// should be associative, need not be commutative, and must not change its arguments.
type Op func(left, right []byte) ([]byte, error)

// Ops has the [Op] for each tag that reductions of bytes use.
type Ops map[int]Op

func (ops Ops) addTo(table reductions) {
	for tag, op := range ops {
		table.add(tag, planned{op: op})
	}
}

// Sum is the [Op] that adds values from [cell.Pack], each to the one in its place.
//
// Deprecated: It cannot tell whether they were packed as T. Use [SumOf].
func Sum[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, add[T])
}

// Min is like [Sum], for the least. A NaN wins.
//
// Deprecated: Use [MinOf].
func Min[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, least[T])
}

// Max is like [Sum], for the greatest. A NaN wins.
//
// Deprecated: Use [MaxOf].
func Max[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, greatest[T])
}

func pairwise[T cell.Number](left, right []byte, f func(a, b T) T) ([]byte, error) {
	a, b := cell.Unpack[T](left), cell.Unpack[T](right)
	if len(a) != len(b) {
		return nil, fmt.Errorf("one cell gave %d values, and another %d", len(a), len(b))
	}
	for i := range a {
		a[i] = f(a[i], b[i])
	}
	return cell.Pack(a...), nil
}
