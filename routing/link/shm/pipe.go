package shm

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/cond"
)

// maxSpill is the most room that a pipe keeps for what does not fit into its ring.
const maxSpill = 256 << 10

// Pipe is one end of a stream in shared memory. Its methods are those of
// link.Direct, which describes them.
type Pipe struct {
	doorbell doorbell
	unmap    func()
	// ended is set once the peer has gone, or this end was interrupted.
	ended atomic.Bool

	in     consumer
	unread []byte // what Read has left of a segment
	muted  bool

	out   producer
	spill bytes.Buffer // what found no room in the ring

	roomAt   atomic.Uint64 // the reader's position that AwaitRoom waits for
	stalled  atomic.Bool   // whether it does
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

// Next returns the next bytes where they lie, or none. They are valid until the next
// Next or Read. After none, the peer will ring when there is more, unless the pipe is muted.
func (p *Pipe) Next() (b []byte, err error) {
	if len(p.unread) > 0 {
		b, p.unread = p.unread, nil
		return b, nil
	}
	if p.stalled.Load() && p.out.writerSleeps.Load() == 0 { // a busy reader does not hear the bell
		p.wakeWriter()
	}
	if p.in.next-p.in.released >= releaseBytes {
		p.release()
	}
	ended := p.ended.Load() // first, so that the peer's last words are not missed
	if header, ok := p.in.peek(); ok {
		return p.in.take(header)
	}
	if p.in.next != p.in.released {
		p.release()
	}
	switch {
	case ended:
		return nil, io.EOF
	case p.muted:
		return nil, nil
	}
	p.in.readerSleeps.Store(1)
	if header, ok := p.in.peek(); ok {
		return p.in.take(header)
	}
	return nil, nil
}

func (p *Pipe) release() {
	if p.in.release() {
		p.doorbell.ring()
	}
}

func (p *Pipe) Read(b []byte) (int, error) {
	next, err := p.Next()
	n := copy(b, next)
	p.unread = next[n:]
	return n, err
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

func (p *Pipe) wakeWriter() { cond.Offer(p.progress, struct{}{}) }

func (p *Pipe) Write(b []byte) (_ int, err error) {
	var n int
	if p.spill.Len() == 0 {
		n, err = p.out.write(b)
	}
	if n < len(b) {
		p.spill.Write(b[n:])
	}
	return len(b), err
}

func (p *Pipe) Flush() error {
	_, err := p.Send(nil)
	return err
}

func (p *Pipe) Send(b []byte) (full bool, err error) {
	if _, err = p.Write(b); p.spill.Len() > 0 && err == nil {
		var n int
		n, err = p.out.write(p.spill.Bytes())
		if p.spill.Next(n); p.spill.Len() == 0 && p.spill.Cap() > maxSpill {
			p.spill = bytes.Buffer{}
		}
	}
	if p.out.publish() {
		p.doorbell.ring()
	}
	if full = p.spill.Len() > 0; full { // the writer waits for half the ring, so that it is not woken for every frame
		p.roomAt.Store(p.out.start - ringBytes/2)
	}
	return full, err
}

func (p *Pipe) AwaitRoom() error {
	p.stalled.Store(true)
	defer p.stalled.Store(false)
	for roomAt := p.roomAt.Load(); !p.ended.Load(); <-p.progress {
		if p.out.writerSleeps.Store(roomAt); p.out.control.head.Load() >= roomAt {
			p.out.writerSleeps.Store(0)
			return nil
		}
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
