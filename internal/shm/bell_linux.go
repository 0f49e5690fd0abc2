package shm

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// socketBell is a Unix socket that does not block. Its system calls are raw for
// the reason given at link.quietConn.
type socketBell struct {
	*os.File
	raw syscall.RawConn
}

func newSocketBell(socket int) (*socketBell, error) {
	file := os.NewFile(uintptr(socket), "the bell of a shared-memory link")
	raw, err := file.SyscallConn()
	if err != nil {
		file.Close()
		return nil, err
	}
	return &socketBell{file, raw}, nil
}

func (b *socketBell) ring() {
	_ = b.raw.Control(func(socket uintptr) { // it fails only once the pipe is interrupted
		var sound byte
		_, _, _ = syscall.RawSyscall(syscall.SYS_WRITE, socket, uintptr(unsafe.Pointer(&sound)), 1)
	})
}

func (b *socketBell) listen(heard func(hungUp bool) error) (err error) {
	closed := b.raw.Read(func(socket uintptr) (done bool) {
		hungUp := !hush(socket)
		if err = heard(hungUp); hungUp {
			err = cmp.Or(err, io.EOF)
		}
		return err != nil
	})
	return cmp.Or(err, closed)
}

// hush reads all the rings that have come, and reports whether more may.
func hush(socket uintptr) (open bool) {
	var sounds [64]byte
	for {
		n, _, errno := syscall.RawSyscall(syscall.SYS_READ, socket, uintptr(unsafe.Pointer(&sounds)), uintptr(len(sounds)))
		if errno != syscall.EINTR && (errno != 0 || n == 0) {
			return errno == syscall.EAGAIN
		}
	}
}
