package rank

import (
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
)

// Every rank of a communicator makes the same collective calls, in the same order. Their messages
// do not meet the program's own. A multicast crosses to each node once, however many ranks it has.

const (
	// pieceBytes is the size of the pieces into which a large broadcast or reduction is cut.
	pieceBytes = 128 << 10
	// minShareBytes is the least that is worth a message from every rank to every other.
	minShareBytes = 16 << 10
	// maxOneWay is how many calls of Reduce, Bcast and the like a rank may be ahead of another.
	maxOneWay = 32
)

// round is one rank's part in one collective call.
type round[T Element] struct {
	*Comm
	of   call
	root int
}

// begin puts a barrier between collectives in which some ranks only send, as MPI allows. Otherwise
// a loop of those would fill the memory of a rank that is slow.
func begin[T Element](c *Comm, of call, root int) round[T] {
	c.checkExpiry()
	c.worldRank(root) // checks it
	switch p := c.process; of {
	case callBcast, callReduce, callScan, callGather, callScatter:
		if p.oneWay[c.context] == maxOneWay {
			Barrier(c)
		} else if p.oneWay == nil {
			p.oneWay = map[uint64]int{}
		}
		p.oneWay[c.context]++
	default:
		delete(p.oneWay, c.context)
	}
	return round[T]{c, of, root}
}

func (r round[T]) send(to int, data []T) { r.sendAs(copied, to, data) }

func (r round[T]) sendAs(how passing, to int, data []T) {
	r.process.send(vnode.ID(r.worldRank(to)), vnode.Set{}, tagMessage, r.header(r.root, r.of, typeOf[T]()), bytesOf(data), how)
}

// multicast sends to the other ranks from lo up to hi.
func (r round[T]) multicast(lo, hi int, data []T) {
	if hi-lo > 1 {
		r.multicastAs(copied, r.othersIn(lo, hi), data)
	}
}

func (r round[T]) multicastAs(how passing, to vnode.Set, data []T) {
	r.process.send(0, to, tagMessage, r.header(r.root, r.of, typeOf[T]()), bytesOf(data), how)
}

// recvAny returns the next message of a rank, which must not be changed.
func (r round[T]) recvAny(from int) []T {
	p := r.process
	m := p.receive(r.of, pattern{context: r.context, from: r.worldRank(from), tag: Any, collective: true})
	switch {
	case m.Packet.call() != r.of:
		p.failf("this rank calls %v, and rank %d has called %v", r.of, m.From, m.Packet.call())
	case m.Packet.tag() != r.root:
		p.failf("the root of this %v is %d, and rank %d has given %d", r.of, r.root, m.From, m.Packet.tag())
	}
	r.checkType(m, typeOf[T]())
	return view[T](m.Packet.body())
}

// recv is recvAny for a message of a known length.
func (r round[T]) recv(from, count int) []T {
	data := r.recvAny(from)
	if len(data) != count {
		r.process.failf("rank %d has given %v another length than this rank: it has sent %d elements in place of %d", r.worldRank(from), r.of, len(data), count)
	}
	return data
}

func (r round[T]) recvInto(from int, buf []T) { r.store(buf, r.recv(from, len(buf))) }

// store is copy, to memory that may have been lent.
func (r round[T]) store(buf, data []T) {
	if to, from := bytesOf(buf[:len(data)]), bytesOf(data); !overlap(to, from) {
		r.process.endLoansOf(to)
		buffer.Copy(to, from)
	} else if unsafe.SliceData(to) != unsafe.SliceData(from) {
		r.process.endLoansOf(to)
		copy(to, from)
	}
}

// partLen returns the length of each rank's part of a buffer for all.
func (r round[T]) partLen(all []T) int {
	if len(all)%r.size != 0 {
		r.process.failf("%v has %d elements, which is not the same number for each of %d ranks", r.of, len(all), r.size)
	}
	return len(all) / r.size
}

func (r round[T]) checkLen(got, want int) {
	if got != want {
		r.process.failf("a slice of %v has %d elements, and needs %d", r.of, got, want)
	}
}

func sizeOf[T Element](data []T) int { return len(data) * int(unsafe.Sizeof(T(0))) }

// pieces calls f with each piece of data. The last is short, and may be empty, so
// that ranks with different lengths do not agree on all of them.
func pieces[T Element](data []T, f func(index int, piece []T)) {
	count := pieceBytes / int(unsafe.Sizeof(T(0)))
	for i := 0; i*count <= len(data); i++ {
		f(i, data[i*count:min(len(data), (i+1)*count)])
	}
}

// Barrier returns once all ranks have called it.
func Barrier(c *Comm) { allreduce(begin[byte](c, callBarrier, 0), nil, Max) }

// Bcast gives every rank the root's data.
func Bcast[T Element](c *Comm, root int, data []T) {
	r := begin[T](c, callBcast, root)
	// The pieces of large data go out through different ranks, so no node sends more than about one copy.
	count := sizeOf(data)/pieceBytes + 1
	relay := func(piece int) int {
		if piece == 0 || c.size <= 2 {
			return root
		}
		return (root + int(int64(piece)*int64(c.size)/int64(count))) % c.size
	}
	pieces(data, func(i int, piece []T) {
		switch via := relay(i); {
		case c.rank == root && via == root:
			r.multicast(0, c.size, piece)
		case c.rank == root:
			r.send(via, piece)
		case c.rank == via:
			r.recvInto(root, piece)
			r.multicastAs(copied, c.othersIn(0, c.size).Subtract(vnode.Of(vnode.ID(c.worldRank(root)))), piece)
		case via == root:
			r.recvInto(root, piece)
		}
		c.process.flush()
	})
	pieces(data, func(i int, piece []T) {
		if via := relay(i); c.rank != root && c.rank != via && via != root {
			r.recvInto(via, piece)
		}
	})
}

// Gather fills the root's all with each rank's data, in their order. Only the root needs all.
func Gather[T Element](c *Comm, root int, data, all []T) {
	gather(begin[T](c, callGather, root), data, all)
	c.process.flush()
}

func gather[T Element](r round[T], data, all []T) {
	if r.rank != r.root {
		r.send(r.root, data)
		return
	}
	r.checkLen(len(all), len(data)*r.size)
	r.collect(data, all)
}

// collect fills all with the caller's part, and a message from each other rank.
func (r round[T]) collect(own, all []T) {
	r.store(all[r.rank*len(own):], own)
	r.collectOthers(len(own), all)
}

func (r round[T]) collectOthers(count int, all []T) {
	for from := range r.size {
		if from != r.rank {
			r.recvInto(from, all[from*count:][:count])
		}
	}
}

// collectAny is collect for parts of any length.
func (r round[T]) collectAny(own []T) [][]T {
	parts := make([][]T, r.size)
	for from := range parts {
		if from == r.rank {
			parts[from] = slices.Clone(own)
		} else {
			parts[from] = slices.Clone(r.recvAny(from))
		}
	}
	return parts
}

// Gatherv is Gather for parts of any length. It returns them on the root, and nil elsewhere.
func Gatherv[T Element](c *Comm, root int, data []T) [][]T {
	r := begin[T](c, callGather, root)
	if c.rank == root {
		return r.collectAny(data)
	}
	r.send(root, data)
	c.process.flush()
	return nil
}

// Scatter gives each rank its part of the root's all. Only the root needs all.
func Scatter[T Element](c *Comm, root int, all, buf []T) {
	r := begin[T](c, callScatter, root)
	if c.rank != root {
		r.recvInto(root, buf)
		return
	}
	r.checkLen(len(all), len(buf)*c.size)
	r.deal(func(to int) []T { return all[to*len(buf):][:len(buf)] })
	c.process.finish()
	copy(buf, all[root*len(buf):])
}

// deal lends each other rank its part, beginning with the next, so that not all send to one at once.
func (r round[T]) deal(part func(to int) []T) {
	for i := 1; i < r.size; i++ {
		to := (r.rank + i) % r.size
		r.sendAs(lent, to, part(to))
	}
}

// Scatterv is Scatter for parts of any length. It returns the caller's.
func Scatterv[T Element](c *Comm, root int, parts [][]T) []T {
	r := begin[T](c, callScatter, root)
	if c.rank != root {
		return slices.Clone(r.recvAny(root))
	}
	r.checkLen(len(parts), c.size)
	r.deal(func(to int) []T { return parts[to] })
	c.process.finish()
	return slices.Clone(parts[root])
}

// Allgather is Gather to every rank.
func Allgather[T Element](c *Comm, data, all []T) { allgather(c, callAllgather, data, all) }

func allgather[T Element](c *Comm, of call, data, all []T) {
	r := begin[T](c, of, 0)
	switch r.checkLen(len(all), len(data)*c.size); {
	case c.size <= 2 || sizeOf(data) >= minShareBytes:
		r.multicast(0, c.size, data)
		c.process.flush()
		r.collect(data, all)
	case c.rank == 0:
		gather(r, data, all)
		r.multicast(0, c.size, all)
	default:
		r.send(0, data)
		r.recvInto(0, all)
	}
	c.process.flush()
}

// Allgatherv is Gatherv to every rank.
func Allgatherv[T Element](c *Comm, data []T) [][]T {
	r := begin[T](c, callAllgather, 0)
	r.multicast(0, c.size, data)
	c.process.flush()
	return r.collectAny(data)
}

// Alltoall sends each rank its equal part of data, and fills buf with the parts that all have sent
// to the caller. The two may be the same slice.
func Alltoall[T Element](c *Comm, data, buf []T) {
	r := begin[T](c, callAlltoall, 0)
	count := r.partLen(data)
	r.checkLen(len(buf), len(data))
	r.deal(func(to int) []T { return data[to*count:][:count] })
	c.process.flush()
	r.collectOthers(count, buf)
	r.store(buf[c.rank*count:], data[c.rank*count:][:count]) // last, while the receipts are on their way
	c.process.endLoans()
}

// Alltoallv is Alltoall for parts of any length.
func Alltoallv[T Element](c *Comm, parts [][]T) [][]T {
	r := begin[T](c, callAlltoall, 0)
	r.checkLen(len(parts), c.size)
	r.deal(func(to int) []T { return parts[to] })
	c.process.flush()
	defer c.process.endLoans()
	return r.collectAny(parts[c.rank])
}
