package memnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// pipeBytes is how much a connection holds in each direction.
const pipeBytes = 256 << 10

// pipe is one direction of a connection. It belongs to the network's lock.
type pipe struct {
	changed                    *sync.Cond
	data                       bytes.Buffer
	writerClosed, readerClosed bool
	err                        error // the connection was reset
}

func newPipe(mu *sync.Mutex) *pipe { return &pipe{changed: sync.NewCond(mu)} }

func (p *pipe) fail(err error) {
	p.err = err
	p.changed.Broadcast()
}

type conn struct {
	mu            *sync.Mutex
	path          *path
	in, out       *pipe
	local, remote net.Addr
}

func (c *conn) Read(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := c.in; ; p.changed.Wait() {
		switch {
		case p.readerClosed:
			return 0, net.ErrClosed
		case p.err != nil:
			return 0, p.err
		case c.path.stalled:
		case p.data.Len() > 0:
			p.changed.Broadcast()
			return p.data.Read(b)
		case p.writerClosed:
			return 0, io.EOF
		}
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	written := 0
	for p := c.out; written < len(b); {
		switch room := pipeBytes - p.data.Len(); {
		case p.writerClosed:
			return written, net.ErrClosed
		case p.err != nil:
			return written, p.err
		case p.readerClosed && !c.path.stalled:
			return written, io.ErrClosedPipe
		case room == 0:
			p.changed.Wait()
		default:
			n, _ := p.data.Write(b[written:min(len(b), written+room)])
			written += n
			p.changed.Broadcast()
		}
	}
	return written, nil
}

func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	c.in.readerClosed, c.out.writerClosed = true, true
	c.in.changed.Broadcast()
	c.out.changed.Broadcast()
	delete(c.path.conns, c)
}

func (c *conn) LocalAddr() net.Addr            { return c.local }
func (c *conn) RemoteAddr() net.Addr           { return c.remote }
func (*conn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*conn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*conn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
