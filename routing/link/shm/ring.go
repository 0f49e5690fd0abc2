// Package shm carries a stream of bytes between two processes of one user, through
// memory that they share. It works on Linux; elsewhere, no pipe can be made.
//
// Each direction is a ring (ring.go). Reading and writing make no system call,
// unless the other end has said that it sleeps: then a byte on a Unix socket wakes
// it, and the end of that socket tells of its death (pipe.go). The memory has no
// name, so it goes with the last process that maps it (setup_linux.go).
//
// The peer can write anything to the shared memory at any time. So each end keeps
// its own position to itself, and checks the other's whenever it loads it.
package shm

import (
	"errors"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/wire/buffer"
)

const (
	// ringBytes is the size of each direction's ring.
	ringBytes = 1 << 20
	// warmBytes is how far light traffic gets into a ring before it starts over.
	// The pages beyond are never touched, and so cost nothing.
	warmBytes = 8 << 10
	// lineBytes keeps apart what different processors write. Some fetch two cache
	// lines at a time.
	lineBytes = 128
)

// ErrCorrupt reports positions in shared memory that no sound peer would write.
var ErrCorrupt = errors.New("the shared memory is corrupt")

// control is the shared state of a ring. Positions count the bytes of the stream.
type control struct {
	// The writer's: the end of the stream, and a position that lies at the ring's
	// first byte. origin changes only while the ring is empty.
	tail, origin atomic.Uint64
	_            [lineBytes - 16]byte
	// The reader's: the first byte that it still needs.
	head atomic.Uint64
	_    [lineBytes - 8]byte
	// Each end sets its own before it sleeps. The other clears it, and wakes it.
	readerSleeps, writerSleeps atomic.Uint32
	_                          [lineBytes - 8]byte
}

// ring is one direction. Its memory is mapped twice in a row, so no slice wraps.
type ring struct {
	*control
	data []byte
}

func (r ring) at(position, origin uint64, n int) []byte {
	return r.data[(position-origin)%ringBytes:][:n:n]
}

// producer is the writing end of a ring.
type producer struct {
	ring
	written, published uint64
	origin, head       uint64 // head is the reader's, as last seen
}

// room returns how much can be written. To look at the reader's position costs a
// cache miss, so it does that only if there seems to be less than want.
func (p *producer) room(want int) (int, error) {
	if int(ringBytes-(p.written-p.head)) < want {
		head := p.control.head.Load()
		if head-p.head > p.published-p.head {
			return 0, ErrCorrupt
		}
		p.head = head
	}
	return int(ringBytes - (p.written - p.head)), nil
}

// write copies as much of b as there is room for.
func (p *producer) write(b []byte) (int, error) {
	want := len(b)
	if p.written == p.published && (p.written-p.origin)%ringBytes >= warmBytes {
		want = ringBytes
	}
	room, err := p.room(want)
	if want == ringBytes && room == ringBytes {
		p.origin = p.written
		p.control.origin.Store(p.origin)
	}
	n := buffer.Copy(p.at(p.written, p.origin, min(room, len(b))), b)
	p.written += uint64(n)
	return n, err
}

// publish shows the reader what has been written, and reports whether to wake it.
func (p *producer) publish() (wake bool) {
	if p.published == p.written {
		return false
	}
	p.published = p.written
	p.tail.Store(p.published)
	return clearSleeping(&p.readerSleeps)
}

// roomy reports whether a writer that waits should go on. It waits for half the
// ring, so that it is not woken for every frame.
func (c *control) roomy() bool { return c.tail.Load()-c.head.Load() <= ringBytes/2 }

func clearSleeping(sleeps *atomic.Uint32) bool { return sleeps.Load() != 0 && sleeps.Swap(0) != 0 }

// consumer is the reading end of a ring.
type consumer struct {
	ring
	taken, released uint64
	tail, origin    uint64 // the writer's, as last seen
}

// unread returns how much can be taken, and looks again if that is less than want.
func (c *consumer) unread(want int) (int, error) {
	if int(c.tail-c.taken) < want {
		tail := c.control.tail.Load()
		if tail-c.tail > ringBytes-(c.tail-c.taken) {
			return 0, ErrCorrupt
		}
		c.tail, c.origin = tail, c.control.origin.Load()
	}
	return int(c.tail - c.taken), nil
}

// take returns n unread bytes, which are safe from the writer until release.
func (c *consumer) take(n int) []byte {
	b := c.at(c.taken, c.origin, n)
	c.taken += uint64(n)
	return b
}

// release gives the writer back what was taken, and reports whether to wake it.
func (c *consumer) release() (wake bool) {
	if c.released == c.taken {
		return false
	}
	c.released = c.taken
	c.head.Store(c.released)
	return c.writerSleeps.Load() != 0 && c.roomy() && clearSleeping(&c.writerSleeps)
}
