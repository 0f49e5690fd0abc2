package collective

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Reduction ties a tag to a type of number and an operation, so that the compiler
// checks the values that go in and come out. Keep it in a package variable, and
// pass it to [Using].
//
// Every cell must give the same number of values. They are combined element by element.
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
func SumOf[T cell.Number](tag int) *Reduction[T] {
	return ReductionOf(tag, func(a, b T) T { return a + b })
}

// MinOf returns the reduction that finds the least. A NaN wins.
func MinOf[T cell.Number](tag int) *Reduction[T] {
	return ReductionOf(tag, func(a, b T) T { return min(a, b) })
}

// MaxOf returns the reduction that finds the greatest. A NaN wins.
func MaxOf[T cell.Number](tag int) *Reduction[T] {
	return ReductionOf(tag, func(a, b T) T { return max(a, b) })
}

// Reduce gives root the values of all cells, combined.
func (r *Reduction[T]) Reduce(ctx cell.Context, group vnode.Set, root vnode.ID, values ...T) {
	begin(ctx, group, r.tag, request{kind: reduce, root: root, through: r}, cell.Bytes(values))
}

// AllReduce is Reduce with the same result for every cell of the group.
func (r *Reduction[T]) AllReduce(ctx cell.Context, group vnode.Set, values ...T) {
	begin(ctx, group, r.tag, request{kind: allReduce, through: r}, cell.Bytes(values))
}

// Result returns the values in a message with the reduction's tag. It panics on any other.
func (r *Reduction[T]) Result(msg cell.Message) []T { return slices.Clone(r.view(msg)) }

// Value is Result for a reduction of one value. It does not allocate.
func (r *Reduction[T]) Value(msg cell.Message) T {
	values := r.view(msg)
	if len(values) != 1 {
		panic(fmt.Sprintf("collective: the result with tag %d has %d values, and Value is for one", r.tag, len(values)))
	}
	return values[0]
}

func (r *Reduction[T]) view(msg cell.Message) []T {
	if msg.Tag != r.tag {
		panic(fmt.Sprintf("collective: a message with tag %d is not the result of the Reduction with tag %d", msg.Tag, r.tag))
	}
	return cell.View[T](msg.Data)
}

// op is the reduction as an [Op], except that it writes the result over left.
func (r *Reduction[T]) op(left, right []byte) ([]byte, error) {
	a, b := cell.View[T](left), cell.View[T](right)
	if len(a) != len(b) {
		return nil, fmt.Errorf("one cell gave %d values, and another %d", len(a), len(b))
	}
	for i := range a {
		a[i] = r.combine(a[i], b[i])
	}
	return cell.AppendPack(left[:0], a...), nil // the view may be a copy
}

// Op combines the data of two runs of cells, of which left has the lower IDs. It
// should be associative, need not be commutative, and must not change its arguments.
type Op func(left, right []byte) ([]byte, error)

// Ops has the [Op] for each tag that reductions of bytes use.
type Ops map[int]Op

// Sum is the [Op] that adds values from [cell.Pack], each to the one in its place.
//
// Deprecated: It cannot tell whether they were packed as T. Use [SumOf].
func Sum[T cell.Number](left, right []byte) ([]byte, error) {
	return SumOf[T](0).op(slices.Clone(left), right)
}

// Min is like [Sum], for the least. A NaN wins.
//
// Deprecated: Use [MinOf].
func Min[T cell.Number](left, right []byte) ([]byte, error) {
	return MinOf[T](0).op(slices.Clone(left), right)
}

// Max is like [Sum], for the greatest. A NaN wins.
//
// Deprecated: Use [MaxOf].
func Max[T cell.Number](left, right []byte) ([]byte, error) {
	return MaxOf[T](0).op(slices.Clone(left), right)
}

// Reducer is a [Reduction] of any type, or [Ops].
type Reducer interface{ addTo(reductions) }

func (r *Reduction[T]) addTo(table reductions) { table.add(r.tag, planned{r.op, r}) }

func (ops Ops) addTo(table reductions) {
	for tag, op := range ops {
		table.add(tag, planned{op: op})
	}
}

// reductions has the reduction that a plan has for each tag.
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
