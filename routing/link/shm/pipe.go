package shm

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// publishBytes is how much a long write gathers before the reader may start on it.
const publishBytes = 16 << 10

// Pipe is one end of a stream in shared memory. Its methods are those of
// link.Direct, which describes them.
type Pipe struct {
	doorbell doorbell
	unmap    func()
	// ended is set once the peer has gone, or this end was interrupted.
	ended atomic.Bool

	in    consumer
	muted bool

	out   producer
	spill []byte // what found no room in the ring

	stalled  atomic.Bool // whether AwaitRoom waits
	progress chan struct{}
	closing  sync.Once
}

// doorbell is the socket between the two ends.
type doorbell interface {
	// ring never waits. If the socket is full, the peer has been woken already.
	ring()
	// listen calls heard at once and after each ring, until that returns an error.
	listen(heard func(hungUp bool) error) error
	io.Closer
}

func newPipe(in, out ring, b doorbell, unmap func()) *Pipe {
	return &Pipe{doorbell: b, unmap: unmap, in: consumer{ring: in}, out: producer{ring: out}, progress: make(chan struct{}, 1)}
}

// await returns how much is unread, or 0 if that is less than n. In that case the
// peer will ring when there is more, unless the pipe is muted.
func (p *Pipe) await(n int) (int, error) {
	if p.in.release() {
		p.doorbell.ring()
	}
	if p.stalled.Load() && p.out.roomy() { // a busy reader does not hear the bell
		p.wakeWriter()
	}
	ended := p.ended.Load() // first, so that the peer's last words are not missed
	unread, err := p.in.unread(n)
	if unread < n && err == nil && !p.muted {
		p.in.readerSleeps.Store(1)
		unread, err = p.in.unread(n)
	}
	switch {
	case unread >= n || err != nil:
		return unread, err
	case ended:
		return 0, io.EOF
	}
	return 0, nil
}

// Take returns the next n bytes where they lie, or nil if they have not all come.
// They are valid until the next Take or Read. n is at most a quarter of a ring.
func (p *Pipe) Take(n int) ([]byte, error) {
	if unread, err := p.await(n); unread < n || err != nil {
		return nil, err
	}
	return p.in.take(n), nil
}

func (p *Pipe) Read(b []byte) (int, error) {
	unread, err := p.await(1)
	return copy(b, p.in.take(min(unread, len(b)))), err
}

func (p *Pipe) Mute(muted bool) {
	if p.muted = muted; muted {
		p.in.readerSleeps.Store(0)
	}
}

func (p *Pipe) Watch(look func() error) error {
	return p.doorbell.listen(func(hungUp bool) error {
		if hungUp {
			p.ended.Store(true)
		}
		p.wakeWriter()
		return look()
	})
}

func (p *Pipe) wakeWriter() {
	select {
	case p.progress <- struct{}{}:
	default:
	}
}

func (p *Pipe) Write(b []byte) (int, error) {
	var n int
	var err error
	if len(p.spill) == 0 {
		n, err = p.out.write(b)
	}
	p.spill = append(p.spill, b[n:]...)
	if p.out.written-p.out.published >= publishBytes {
		p.publish()
	}
	return len(b), err
}

func (p *Pipe) publish() {
	if p.out.publish() {
		p.doorbell.ring()
	}
}

func (p *Pipe) Flush() (err error) {
	if len(p.spill) > 0 {
		var n int
		n, err = p.out.write(p.spill)
		if p.spill = p.spill[n:]; len(p.spill) == 0 {
			p.spill = nil
		}
	}
	p.publish()
	return err
}

func (p *Pipe) Room(want int) int {
	if len(p.spill) > 0 {
		return 0
	}
	room, err := p.out.room(want)
	if err != nil {
		return want // the write will report it
	}
	return min(room, want)
}

func (p *Pipe) AwaitRoom() error {
	p.stalled.Store(true)
	defer p.stalled.Store(false)
	for !p.ended.Load() {
		if p.out.writerSleeps.Store(1); p.out.roomy() {
			p.out.writerSleeps.Store(0)
			return nil
		}
		<-p.progress
	}
	return net.ErrClosed
}

func (p *Pipe) Interrupt() {
	p.ended.Store(true)
	p.wakeWriter()
	p.doorbell.Close()
}

// Close frees this end's view of the memory.
func (p *Pipe) Close() error {
	p.Interrupt()
	p.closing.Do(p.unmap)
	return nil
}

// Ticket lets its holder make a pipe to an [Offer]. Its first half names the offer's
// socket, which any user of the host can see. Its second half is a secret, so it
// must travel encrypted, and only to a peer that is trusted.
type Ticket [32]byte
