package link

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// mutedLowWater is how much must wait in a muted socket to wake anybody.
	mutedLowWater = 512 << 10
	// maxUnsent keeps the backlog in the flows, where it takes turns with other traffic.
	maxUnsent = 512 << 10
)

// errNothing is what a socket under a directTCP gives in place of a wait. TLS keeps
// its state after an error that is temporary.
var errNothing net.Error = nothingError{}

type nothingError struct{}

func (nothingError) Error() string   { return "nothing has come" }
func (nothingError) Timeout() bool   { return true }
func (nothingError) Temporary() bool { return true }

// directTCP is a [Direct] over TLS.
type directTCP struct {
	*tcpStream
	tcp *rawConn
	// drained is set while TLS is known to have no whole record. It allocates each
	// time that it is asked in vain.
	drained bool
}

// direct returns nil for a stream that is not on a socket of the system.
func (s *tcpStream) direct() Direct {
	q, ok := s.sock.Conn.(*rawConn)
	if !ok {
		return nil
	}
	q.nonblocking = true
	_ = q.raw.Control(func(fd uintptr) { // without it, the system's queue is only longer
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
	return &directTCP{tcpStream: s, tcp: q}
}

func (d *directTCP) Read(b []byte) (n int, err error) {
	if d.drained {
		err = d.sock.fill()
	}
	if err == nil {
		n, err = d.conn.Read(b)
	}
	if d.drained = errors.Is(err, errNothing); d.drained {
		err = nil
	}
	return n, err
}

func (d *directTCP) Watch(look func() error) (err error) {
	closed := d.tcp.raw.Read(func(uintptr) bool {
		err = look()
		return err != nil
	})
	return cmp.Or(err, closed)
}

func (d *directTCP) Mute(muted bool) {
	set := unmute
	if muted {
		set = mute
	}
	_ = d.tcp.raw.Control(set) // it fails only once the link is closed
}

func mute(fd uintptr)   { setLowWater(fd, mutedLowWater) }
func unmute(fd uintptr) { setLowWater(fd, 1) }

func setLowWater(fd uintptr, bytes int) {
	_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) // where it fails, nothing is muted
}

func (d *directTCP) Send(b []byte) (full bool, err error) {
	if _, err = d.Write(b); err == nil {
		err = d.Flush()
	}
	return d.sock.backlogged(), err
}

func (d *directTCP) AwaitRoom() (err error) {
	closed := d.tcp.raw.Write(func(uintptr) bool {
		err = d.sock.flush()
		return err != nil || !d.sock.backlogged()
	})
	return cmp.Or(err, closed)
}

func (d *directTCP) Interrupt() { d.Close() }

// tryRead and tryWrite go past the locks of package net, which Watch and AwaitRoom hold.

func (c *rawConn) tryRead(b []byte) (int, error) {
	n, err := c.in.once("read", c.raw, b)
	switch {
	case err == nil && n < 0:
		return 0, errNothing
	case err == nil && n == 0:
		return 0, io.EOF
	}
	return n, err
}

func (c *rawConn) tryWrite(b []byte) (int, error) {
	n, err := c.out.once("write", c.raw, b)
	return max(n, 0), err
}

// once returns -1 if the call would have to wait.
func (c *rawCall) once(name string, raw syscall.RawConn, b []byte) (int, error) {
	c.buf = b
	err := raw.Control(c.attempt)
	c.buf = nil
	switch {
	case err != nil:
		return 0, err
	case c.errno == syscall.EAGAIN:
		return -1, nil
	case c.errno != 0:
		return 0, os.NewSyscallError(name, c.errno)
	}
	return c.n, nil
}
