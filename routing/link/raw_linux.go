package link

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// rawConn reads and writes a TCP socket without telling Go's scheduler of the
// system calls, which is safe as they never block. Told, it would wake its
// monitor thread for each frame that comes to an idle process, and that costs
// more than the frame.
type rawConn struct {
	net.Conn
	raw         syscall.RawConn
	in, out     rawCall
	nonblocking bool // whether Read and Write do only what they can at once
}

// rawCall is one direction's system call. It is kept, with its closure, so that
// a call allocates nothing.
type rawCall struct {
	buf     []byte
	n       int
	errno   syscall.Errno
	try     func(fd uintptr) (done bool)
	attempt func(fd uintptr)
}

func (c *rawCall) init(trap uintptr) {
	c.attempt = func(fd uintptr) { c.try(fd) }
	c.try = func(fd uintptr) bool {
		for {
			n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&c.buf[0])), uintptr(len(c.buf)))
			if errno != syscall.EINTR {
				c.n, c.errno = int(n), errno
				return errno != syscall.EAGAIN
			}
		}
	}
}

func (c *rawCall) run(name string, wait func(func(uintptr) bool) error, b []byte) (int, error) {
	c.buf = b
	err := wait(c.try)
	c.buf = nil
	switch {
	case err != nil:
		return 0, err
	case c.errno != 0:
		return 0, os.NewSyscallError(name, c.errno)
	}
	return c.n, nil
}

func newRawConn(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &rawConn{Conn: conn, raw: raw}
	c.in.init(syscall.SYS_READ)
	c.out.init(syscall.SYS_WRITE)
	return c
}

func (c *rawConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	if c.nonblocking {
		return c.tryRead(b)
	}
	n, err := c.in.run("read", c.raw.Read, b)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *rawConn) Write(b []byte) (written int, err error) {
	if c.nonblocking {
		return c.tryWrite(b)
	}
	for written < len(b) && err == nil {
		var n int
		n, err = c.out.run("write", c.raw.Write, b[written:])
		written += n
	}
	return written, err
}
