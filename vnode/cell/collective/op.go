package collective

import (
	"fmt"

	"github.com/phx-grid/phx/vnode/cell"
)

// Op combines the data of two runs of cells, of which left has the lower IDs. It
// should be associative, need not be commutative, and must not change its arguments.
type Op func(left, right []byte) ([]byte, error)

// Ops has the [Op] for each tag that reductions use.
type Ops map[int]Op

// Sum is the [Op] that adds values from [cell.Pack], each to the one in its place.
func Sum[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, func(a, b T) T { return a + b })
}

// Min is like [Sum], for the least. A NaN wins.
func Min[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, func(a, b T) T { return min(a, b) })
}

// Max is like [Sum], for the greatest. A NaN wins.
func Max[T cell.Number](left, right []byte) ([]byte, error) {
	return pairwise(left, right, func(a, b T) T { return max(a, b) })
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
