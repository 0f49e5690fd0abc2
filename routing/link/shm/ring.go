// Package shm carries a stream of bytes between two processes of one user, through
// memory that they share. It works on Linux; elsewhere, no pipe can be made.
//
// Each direction is a ring (ring.go). Reading and writing make no system call,
// unless the other end has said that it sleeps: then a byte on a Unix socket wakes
// it, and the end of that socket tells of its death (pipe.go). The memory has no
// name, so it goes with the last process that maps it (setup_linux.go).
//
// The peer can write anything to the shared memory at any time. So each end keeps
// its own position to itself, and checks what it loads of the other's.
package shm

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/phx-grid/phx/routing/buffer"
)

// What is flushed together lies in the ring as a segment, which starts on a cache line with
// a header word. The reader polls that word, so a small message costs one transfer of one
// line between the processors. The word has a stamp, which follows from its position, the
// flag jumpAfter, and the segment's length.
const (
	headerWordBytes = 8
	stampShift      = 24
	// jumpAfter says that the next segment is at the ring's start.
	jumpAfter = 1 << (stampShift - 1)

	lineBytes = 64
	// ringBytes is the size of each direction's ring.
	ringBytes = 1 << 20
	// maxSegment leaves a line for the header of the next.
	maxSegment = ringBytes - lineBytes - headerWordBytes
	// warmBytes is how far light traffic gets into a ring before it starts over.
	// The pages beyond are never touched, and so cost nothing.
	warmBytes = 16 << 10
	// prefetchBytes is how far ahead the writer takes lines back from the reader's cache.
	prefetchBytes = 512
	// releaseBytes is how much a reader that is never idle takes before it tells the writer.
	releaseBytes = 32 << 10
)

// ErrCorrupt reports positions in shared memory that no sound peer would write.
var ErrCorrupt = errors.New("the shared memory is corrupt")

// control is the shared state of a ring. Positions only rise, and are taken modulo ringBytes.
// What different processors write lies two lines apart, as some fetch lines in pairs.
type control struct {
	// head is the first position that the reader still needs.
	head atomic.Uint64
	_    [2*lineBytes - 8]byte
	// Each end sets its own before it sleeps: the reader to 1, and the writer to the head
	// that it waits for. The other end clears it, and wakes it.
	readerSleeps, writerSleeps atomic.Uint64
	_                          [2*lineBytes - 16]byte
}

// ring is one direction. Its memory is mapped twice in a row, so no slice wraps.
type ring struct {
	*control
	data *[2 * ringBytes]byte
}

func (r *ring) header(position uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.data[position%ringBytes]))
}

func stamp(position uint64) uint64 { return (position/lineBytes + 1) << stampShift }

func isStamped(header, position uint64) bool { return (header^stamp(position))>>stampShift == 0 }

// after returns the position of the segment behind the one with this header.
func after(position, header uint64) uint64 {
	unit := uint64(lineBytes)
	if header&jumpAfter != 0 {
		unit = ringBytes
	}
	return (position + headerWordBytes + header%jumpAfter + unit - 1) &^ (unit - 1)
}

// producer is the writing end of a ring.
type producer struct {
	ring
	start uint64 // of the open segment
	open  int    // how much has been written to it
	head  uint64 // the reader's, as last seen
}

func (p *producer) room() int { return maxSegment - int(p.start-p.head) - p.open }

// look costs a cache miss, so it is called only when the room seems to run out.
func (p *producer) look() error {
	head := p.control.head.Load()
	if head-p.head > p.start-p.head || head%lineBytes != 0 {
		return ErrCorrupt
	}
	p.head = head
	return nil
}

// write adds as much of b to the open segment as there is room for.
func (p *producer) write(b []byte) (n int, err error) {
	if p.room() < len(b) {
		err = p.look()
	}
	n = buffer.Copy(p.data[int(p.start%ringBytes)+headerWordBytes+p.open:], b[:max(0, min(len(b), p.room()))])
	p.open += n
	return n, err
}

// publish shows the reader the open segment, and reports whether to wake it.
func (p *producer) publish() (wake bool) {
	if p.open == 0 {
		return false
	}
	header := stamp(p.start) | uint64(p.open)
	next := after(p.start, header)
	if next/warmBytes != p.start/warmBytes && p.isLight() {
		header |= jumpAfter
		next = after(p.start, header)
	}
	// Old data that happens to look like the next header must not be taken for it. Even zero may.
	if old := p.header(next); isStamped(old.Load(), next) {
		old.Store(^stamp(next))
	}
	p.header(p.start).Store(header)
	p.start, p.open = next, 0
	buffer.Prefetch(&p.data[next%ringBytes+prefetchBytes])
	return p.readerSleeps.Load() != 0 && p.readerSleeps.Swap(0) != 0
}

// isLight reports whether the open segment is small, and the reader is close behind it.
func (p *producer) isLight() bool {
	const near = warmBytes / 4
	return p.open < near && p.look() == nil && p.start-p.head < near && p.start%ringBytes+2*near < ringBytes
}

// consumer is the reading end of a ring.
type consumer struct {
	ring
	next, released uint64
}

// peek returns the header of the next segment, if that has come.
func (c *consumer) peek() (header uint64, ok bool) {
	header = c.header(c.next).Load()
	return header, isStamped(header, c.next)
}

// take returns that segment. It is safe from the writer until release.
func (c *consumer) take(header uint64) ([]byte, error) {
	n := header % jumpAfter
	if n == 0 || n > maxSegment {
		return nil, ErrCorrupt
	}
	start := c.next%ringBytes + headerWordBytes
	c.next = after(c.next, header)
	return c.data[start : start+n], nil
}

// release gives the writer back what was taken, and reports whether to wake it.
func (c *consumer) release() (wake bool) {
	c.released = c.next
	c.head.Store(c.released)
	awaited := c.writerSleeps.Load()
	return awaited != 0 && c.released >= awaited && c.writerSleeps.Swap(0) != 0
}
