package rank

import (
	"cmp"
	"maps"
	"slices"

	"github.com/phx-grid/phx/vnode"
)

// Window lets the ranks of a communicator write and read a slice of each other's, with no
// receive at the target. What they write appears at the target's [Window.Wait] or
// [Window.Fence], and never in between. So a rank may use its slice freely, and a replay sees the same.
type Window[T Element] struct {
	// comm carries the replies to reads, and fences the collective calls. Accesses go by [Window.context].
	comm, fences *Comm
	data         *[]T
	op           Op[T]
	// lengths has that of each rank's slice, or only one if all are equal.
	lengths []int64
	// gets are the buffers that the next fence fills.
	gets []get[T]
}

type get[T Element] struct {
	from int
	buf  []T
}

// traffic counts a window's accesses since its last fence. The counts may wrap around.
type traffic struct {
	// Odd alternates with the fences, since a rank that has passed one may send to another that has not.
	Odd     bool
	Sent    map[int]uint32 // by target
	Arrived uint32         // the writes that Wait has taken
}

// An access is a message whose body begins with its offset. A read has its length next, and a write its elements.
const (
	tagWrite, tagRead, tagReply = 0, 1, 2
	offsetBytes                 = 8
)

// Expose is a collective that makes a window of each rank's *data, whose length must then stay
// the same. op is what [Window.Accumulate] does, and may be nil.
//
// Make a window before the loop, as a communicator. If its elements outlast a [Safepoint],
// data must point into the state.
func Expose[T Element](c *Comm, data *[]T, op Op[T]) *Window[T] {
	p, length := c.process, int64(len(*data))
	most := []int64{length, -length, int64(p.splits)}
	allreduce(begin[int64](c, callExpose, 0), most, Max)
	w := &Window[T]{data: data, op: op, lengths: []int64{length}}
	if most[0] != -most[1] {
		w.lengths = make([]int64, c.size)
		allgather(c, callExpose, []int64{length}, w.lengths)
	}
	p.splits = uint64(most[2]) + 1
	w.comm, w.fences = c.copyAs(c.newContext(-1)), c.copyAs(c.newContext(-2))
	return w
}

// Put writes data to a rank's slice, from an offset on. It never waits for that rank, and data may be changed at once.
func (w *Window[T]) Put(to, offset int, data []T) { w.write(callPut, to, offset, data) }

// Accumulate is Put that combines data into the elements that are there, with the window's [Op].
func (w *Window[T]) Accumulate(to, offset int, data []T) {
	if w.op == nil {
		w.comm.process.failf("Accumulate needs a window with an Op")
	}
	w.write(callAccumulate, to, offset, data)
}

func (w *Window[T]) write(of call, to, offset int, data []T) {
	if to != Nobody {
		w.access(of, to, offset, len(data), bytesOf(data))
	}
}

// Get reads a rank's slice from an offset on. The next fence fills buf, with the elements as they
// were before that fence's writes.
func (w *Window[T]) Get(from, offset int, buf []T) {
	if from != Nobody {
		w.access(callGet, from, offset, len(buf), le.AppendUint64(nil, uint64(len(buf))))
		w.gets = append(w.gets, get[T]{from, buf})
		w.comm.process.gets++
	}
}

func (w *Window[T]) access(of call, target, offset, count int, body []byte) {
	p, t, to := w.comm.process, w.traffic(), w.comm.worldRank(target)
	if length := w.length(target); offset < 0 || offset > length-count {
		p.failf("%v of %d elements at offset %d is out of bounds: the window of rank %d has %d", of, count, offset, to, length)
	}
	tag := tagWrite
	if t.Sent[target]++; of == callGet {
		tag = tagRead
	}
	header := le.AppendUint64(appendHeader(p.header[:0], w.context(t), tag, of, typeOf[T]()), uint64(offset))
	p.send(vnode.ID(to), vnode.Set{}, tagMessage, header, body, lent)
	p.finish()
}

// Wait returns once count more calls of Put or Accumulate have arrived, and writes them to the
// caller's slice. Those of one rank arrive in order. Those that come together, here or
// at a fence, are written in the order of their ranks, so a sum has the same bits in every run.
// If more than count are under way, it takes the first to arrive, as a receive from [Any] does.
func (w *Window[T]) Wait(count int) {
	if count < 0 {
		w.comm.process.failf("a window cannot wait for %d arrivals", count)
	}
	w.traffic().Arrived += uint32(count)
	writes := make([]arrival, 0, 4)
	for range count {
		writes = append(writes, w.next(callArrivals, tagWrite))
	}
	w.apply(writes)
}

// Fence is a collective that completes all accesses that have been made before it.
func (w *Window[T]) Fence() {
	c, t := w.comm, w.traffic()
	due := make([]uint32, c.size)
	for to, sent := range t.Sent {
		due[to] = sent
	}
	allreduce(begin[uint32](w.fences, callFence, 0), due, Sum)
	var writes []arrival
	for range due[c.rank] - t.Arrived {
		if m := w.next(callFence, Any); m.Packet.tag() == tagRead {
			w.answer(m)
		} else {
			writes = append(writes, m)
		}
	}
	c.process.flush()
	w.apply(writes)
	replies := round[T]{c, callGet, tagReply}
	for _, g := range w.gets {
		m := c.process.receive(callFence, pattern{c.context, c.worldRank(g.from), tagReply, true})
		replies.store(g.buf, view[T](m.Packet.body()))
	}
	c.process.gets -= len(w.gets)
	w.gets, t.Odd, t.Arrived = nil, !t.Odd, 0
	clear(t.Sent)
}

func (w *Window[T]) length(rank int) int { return int(w.lengths[min(rank, len(w.lengths)-1)]) }

// traffic is kept by the process, so that snapshots have it.
func (w *Window[T]) traffic() *traffic {
	p := w.comm.process
	w.comm.checkExpiry()
	t := p.windows[w.comm.context]
	if t == nil {
		if t = (&traffic{Sent: map[int]uint32{}}); p.windows == nil {
			p.windows = map[uint64]*traffic{}
		}
		p.windows[w.comm.context] = t
	}
	return t
}

// context is that of the accesses between two fences.
func (w *Window[T]) context(t *traffic) uint64 {
	if t.Odd {
		return w.comm.context + 1
	}
	return w.comm.context + 2
}

// next waits for an access that was made since the last fence.
func (w *Window[T]) next(in call, tag int) arrival {
	m := w.comm.process.receive(in, pattern{w.context(w.traffic()), Any, tag, true})
	w.comm.checkType(m, typeOf[T]())
	return m
}

// place returns the elements that an access is for. Its origin has checked the bounds.
func (w *Window[T]) place(m arrival, count int) []T {
	if have, want := len(*w.data), w.length(w.comm.rank); have != want {
		w.comm.process.failf("the slice of a window has %d elements, and had %d when it was exposed", have, want)
	}
	return (*w.data)[le.Uint64(m.Packet.body()):][:count]
}

func (w *Window[T]) answer(m arrival) {
	count := int(le.Uint64(m.Packet.body()[offsetBytes:]))
	round[T]{w.comm, callGet, tagReply}.send(w.comm.rankOf(m.From), w.place(m, count))
}

func (w *Window[T]) apply(writes []arrival) {
	slices.SortStableFunc(writes, func(a, b arrival) int { return cmp.Compare(w.comm.rankOf(a.From), w.comm.rankOf(b.From)) })
	for _, m := range writes {
		switch data := view[T](m.Packet.body()[offsetBytes:]); {
		case m.Packet.call() == callPut:
			round[T]{Comm: w.comm}.store(w.place(m, len(data)), data)
		case w.op == nil:
			w.comm.process.failf("rank %d has called Accumulate, and this rank's window has no Op", m.From)
		default:
			w.op(w.place(m, len(data)), data)
		}
	}
}

// cloneWindows copies the counts of a rank's windows, to or from a snapshot.
func cloneWindows(windows map[uint64]*traffic) (clone map[uint64]*traffic) {
	for context, t := range windows {
		if clone == nil {
			clone = make(map[uint64]*traffic, len(windows))
		}
		clone[context] = &traffic{t.Odd, map[int]uint32{}, t.Arrived}
		maps.Copy(clone[context].Sent, t.Sent)
	}
	return clone
}
