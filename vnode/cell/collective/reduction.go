package collective

import (
	"fmt"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Reduction ties a tag to a type of number and an operation, so that the compiler
// checks the values that go in and come out. Keep it in a package variable, and
// pass it to [Using].
//
// Every cell gives as many values, and each is combined with those in its place.
type Reduction[T cell.Number] struct {
	tag     int
	combine func(left, right T) T
}

// ReductionOf returns a reduction with an operation of your own. That should be
// associative, and need not be commutative: left is from the lower IDs.
func ReductionOf[T cell.Number](tag int, combine func(left, right T) T) *Reduction[T] {
	return &Reduction[T]{tag, combine}
}

// SumOf returns the reduction that adds.
func SumOf[T cell.Number](tag int) *Reduction[T] { return ReductionOf(tag, add[T]) }

// MinOf returns the reduction that finds the least. A NaN wins.
func MinOf[T cell.Number](tag int) *Reduction[T] { return ReductionOf(tag, least[T]) }

// MaxOf returns the reduction that finds the greatest. A NaN wins.
func MaxOf[T cell.Number](tag int) *Reduction[T] { return ReductionOf(tag, greatest[T]) }

func add[T cell.Number](a, b T) T      { return a + b }
func least[T cell.Number](a, b T) T    { return min(a, b) }
func greatest[T cell.Number](a, b T) T { return max(a, b) }

// Reduce gives root the values of all cells, combined.
func (r *Reduction[T]) Reduce(ctx cell.Context, group vnode.Set, root vnode.ID, values ...T) {
	beginReduction(ctx, group, r.tag, r, call{Kind: reduce, Root: root, Data: cell.Pack(values...)})
}

// AllReduce is Reduce with the same result for every cell of the group.
func (r *Reduction[T]) AllReduce(ctx cell.Context, group vnode.Set, values ...T) {
	beginReduction(ctx, group, r.tag, r, call{Kind: allReduce, Data: cell.Pack(values...)})
}

// Result returns the values in a message with the reduction's tag. It panics on any other.
func (r *Reduction[T]) Result(msg cell.Message) []T {
	if msg.Tag != r.tag {
		panic(fmt.Sprintf("collective: a message with tag %d is not the result of the Reduction with tag %d", msg.Tag, r.tag))
	}
	return cell.Unpack[T](msg.Data)
}

func (r *Reduction[T]) addTo(table reductions) {
	table.add(r.tag, planned{func(left, right []byte) ([]byte, error) { return pairwise(left, right, r.combine) }, r})
}

// Reducer is a [Reduction] of any type, or [Ops].
type Reducer interface{ addTo(reductions) }

// reductions has what a plan says of each tag.
type reductions map[int]planned

type planned struct {
	op    Op
	typed Reducer // nil for a reduction of bytes
}

func (table reductions) add(tag int, p planned) {
	if _, taken := table[tag]; taken {
		panic(fmt.Sprintf("collective: two reductions have the tag %d", tag))
	}
	table[tag] = p
}
