package rank

import (
	"math/bits"
	"slices"

	"github.com/phx-grid/phx/vnode/internal/binomial"
)

// Op combines each element of right into the one of left in its place. It should be associative,
// and need not be commutative: left is from the lower ranks. It must not change right.
//
// Values are combined in the order of a binomial tree over the ranks, as in package collective.
// So the bits of a sum depend on the number of ranks, and not on the machines or the length of the data.
type Op[T Element] func(left, right []T)

// Sum is the [Op] that adds.
func Sum[T Element](left, right []T) {
	for i, x := range right[:len(left)] {
		left[i] += x
	}
}

// Prod is the [Op] that multiplies.
func Prod[T Element](left, right []T) {
	for i, x := range right[:len(left)] {
		left[i] *= x
	}
}

// Min is the [Op] that finds the least. A NaN wins.
func Min[T Number](left, right []T) {
	for i, x := range right[:len(left)] {
		left[i] = min(left[i], x)
	}
}

// Max is the [Op] that finds the greatest. A NaN wins.
func Max[T Number](left, right []T) {
	for i, x := range right[:len(left)] {
		left[i] = max(left[i], x)
	}
}

// Allreduce replaces every rank's data by that of all ranks, combined.
func Allreduce[T Element](c *Comm, data []T, op Op[T]) {
	allreduce(begin[T](c, callAllreduce, 0), data, op)
}

// AllreduceOne is Allreduce for one value.
func AllreduceOne[T Element](c *Comm, value T, op Op[T]) T {
	data := []T{value}
	Allreduce(c, data, op)
	return data[0]
}

// sharesOut reports whether each rank is to combine a share of the data. A rank then sends and
// receives about twice the data's size, however many there are.
func (r round[T]) sharesOut(data []T) bool {
	return sizeOf(data) >= max(pieceBytes, r.size*minShareBytes)
}

func (r round[T]) shareOf(rank int, data []T) []T {
	lo, hi := share(len(data), rank, r.size)
	return data[lo:hi]
}

// reduceShare returns the caller's share of the result. It may be that part of data.
func (r round[T]) reduceShare(data []T, op Op[T]) []T {
	own := r.shareOf(r.rank, data)
	r.deal(func(to int) []T { return r.shareOf(to, data) })
	r.process.flush()
	return binomial.Fold(0, r.size, func(from int) []T {
		if from == r.rank {
			return own
		}
		part := r.recv(from, len(own))
		if from%2 == 0 && from+1 < r.size { // it has children, which are combined into it
			return slices.Clone(part)
		}
		return part
	}, func(left, right []T) []T {
		op(left, right)
		return left
	})
}

func allreduce[T Element](r round[T], data []T, op Op[T]) {
	switch {
	case r.size == 1:
	case r.sharesOut(data):
		result := r.reduceShare(data, op)
		r.multicast(0, r.size, result)
		r.process.flush()
		copy(r.shareOf(r.rank, data), result)
		for from := range r.size {
			if from != r.rank {
				r.recvInto(from, r.shareOf(from, data))
			}
		}
	default:
		allreduceByTree(r, data, op)
	}
	r.process.flush()
}

// allreduceByTree goes up the tree only as far as its two largest subtrees. Their tops exchange
// their values, and each tells its own ranks, which saves one message's time.
func allreduceByTree[T Element](r round[T], data []T, op Op[T]) {
	half := 1 << (bits.Len(uint(r.size-1)) - 1)
	top, other, lo, hi := 0, half, 0, half
	if r.rank >= half {
		top, other, lo, hi = half, 0, half, r.size
	}
	pieces(data, func(_ int, piece []T) {
		for child := range binomial.Children(r.rank, hi) {
			op(piece, r.recv(child, len(piece)))
		}
		if r.rank != top {
			r.send(binomial.Parent(r.rank), piece)
			return
		}
		r.send(other, piece)
		if theirs := r.recv(other, len(piece)); top == 0 {
			op(piece, theirs)
		} else {
			right := scratchCopy(r.process, piece)
			copy(piece, theirs)
			op(piece, right)
		}
		r.multicast(lo, hi, piece)
	})
	if r.rank != top {
		pieces(data, func(_ int, piece []T) { r.recvInto(top, piece) })
	}
}

// scratchCopy returns a copy that is good until the rank's next send.
func scratchCopy[T Element](p *process, data []T) []T {
	if sizeOf(data) > smallBytes {
		return slices.Clone(data)
	}
	p.scratch = append(p.scratch[:0], bytesOf(data)...)
	return view[T](p.scratch)
}

// Reduce replaces the root's data by that of all ranks, combined. The others keep theirs.
func Reduce[T Element](c *Comm, root int, data []T, op Op[T]) {
	r := begin[T](c, callReduce, root)
	if c.rank != root {
		data = slices.Clone(data)
	}
	if r.sharesOut(data) {
		result := r.reduceShare(data, op)
		if c.rank != root {
			r.send(root, result)
		}
		for from := 0; from < c.size && c.rank == root; from++ {
			if from == root {
				copy(r.shareOf(root, data), result)
			} else {
				r.recvInto(from, r.shareOf(from, data))
			}
		}
		c.process.flush()
		return
	}
	pieces(data, func(_ int, piece []T) {
		for child := range binomial.Children(c.rank, c.size) {
			op(piece, r.recv(child, len(piece)))
		}
		if c.rank > 0 {
			r.send(binomial.Parent(c.rank), piece)
		} else if root > 0 {
			r.send(root, piece)
		}
		c.process.flush()
	})
	if c.rank == root && root > 0 {
		pieces(data, func(_ int, piece []T) { r.recvInto(0, piece) })
	}
}

// Scan replaces each rank's data by that of the ranks from 0 to itself, combined.
func Scan[T Element](c *Comm, data []T, op Op[T]) {
	r := begin[T](c, callScan, 0)
	pieces(data, func(_ int, piece []T) {
		for distance := 1; distance < c.size; distance *= 2 {
			if c.rank+distance < c.size {
				r.send(c.rank+distance, piece)
			}
			if c.rank >= distance {
				left := r.recv(c.rank-distance, len(piece))
				right := scratchCopy(c.process, piece)
				copy(piece, left)
				op(piece, right)
			}
		}
		c.process.flush()
	})
}
