package rank

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/routing/buffer"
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
	right = right[:len(left)]
	for ; len(left) >= 4 && len(right) >= 4; left, right = left[4:], right[4:] { // the compiler does not unroll loops
		left[0], left[1], left[2], left[3] = left[0]+right[0], left[1]+right[1], left[2]+right[2], left[3]+right[3]
	}
	for i, x := range right {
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
	data := unsafe.Slice((*T)(unsafe.Pointer(&c.process.one)), 1)
	data[0] = value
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

// foldBytes is how much of each rank's part is combined at a time, so that partial results stay in the cache.
const foldBytes = 8 << 10

// reduceShare leaves the caller's share of the result in that part of data, which it returns. It lends the rest.
func (r round[T]) reduceShare(data []T, op Op[T]) []T {
	own := r.shareOf(r.rank, data)
	r.deal(func(to int) []T { return r.shareOf(to, data) })
	r.process.flush()
	parts := make([][]T, r.size)
	for from := range parts {
		if parts[from] = own; from != r.rank {
			parts[from] = r.recv(from, len(own))
		}
	}
	// A rank with children needs room for its subtree's sum. Those of one height need it one after the other.
	room := buffer.Get(foldBytes * (bits.Len(uint(r.size)) + 1))
	defer buffer.Put(room)
	for lo, count := 0, foldBytes/int(unsafe.Sizeof(T(0))); lo < len(own); lo += count {
		hi := min(lo+count, len(own))
		r.store(own[lo:hi], binomial.Fold(0, r.size, func(from int) []T {
			if from == r.rank || from%2 == 1 || from+1 == r.size {
				return parts[from][lo:hi]
			}
			return append(view[T](room[bits.TrailingZeros(uint(from))%bits.UintSize*foldBytes:][:foldBytes])[:0], parts[from][lo:hi]...)
		}, func(left, right []T) []T {
			op(left, right)
			return left
		}))
	}
	return own
}

func allreduce[T Element](r round[T], data []T, op Op[T]) {
	switch {
	case r.size == 1:
	case r.sharesOut(data):
		result := r.reduceShare(data, op)
		r.process.endLoans()
		r.multicastAs(lent, r.othersIn(0, r.size), result)
		r.process.flush()
		for from := range r.size {
			if from != r.rank {
				r.recvInto(from, r.shareOf(from, data))
			}
		}
	default:
		allreduceByTree(r, data, op)
	}
	r.process.finish()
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
			if from != root {
				r.recvInto(from, r.shareOf(from, data))
			}
		}
		c.process.finish()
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
