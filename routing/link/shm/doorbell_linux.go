package shm

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxUnreadRings is how many of the doorbell's bytes stay unread. A socket of doorbellBytes holds some hundreds.
const (
	maxUnreadRings = 16
	doorbellBytes  = 128 << 10
)

// socketDoorbell is a Unix socket that does not block. Its system calls are raw for
// the reason given at link.rawConn.
type socketDoorbell struct {
	*os.File
	raw syscall.RawConn
}

func newSocketDoorbell(socket int) (*socketDoorbell, error) {
	file := os.NewFile(uintptr(socket), "the bell of a shared-memory link")
	raw, err := file.SyscallConn()
	if err == nil { // whatever the system's default
		err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, doorbellBytes)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &socketDoorbell{file, raw}, nil
}

func (b *socketDoorbell) ring() {
	_ = b.raw.Control(func(socket uintptr) { // it fails only once the pipe is interrupted
		var one byte
		_, _, _ = syscall.RawSyscall(syscall.SYS_WRITE, socket, uintptr(unsafe.Pointer(&one)), 1)
	})
}

func (b *socketDoorbell) listen(heard func(hungUp bool) error) (err error) {
	closed := b.raw.Read(func(socket uintptr) (done bool) {
		drainRings(socket)
		hungUp := isHungUp(socket)
		if err = heard(hungUp); hungUp {
			err = cmp.Or(err, io.EOF)
		}
		return err != nil
	})
	return cmp.Or(err, closed)
}

// drainRings reads the socket only once many bytes wait in it. Each new byte wakes
// this end all the same, and a read would wake the other, to tell it that it has room.
func drainRings(socket uintptr) {
	var waiting int32
	_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, socket, unix.TIOCINQ, uintptr(unsafe.Pointer(&waiting)))
	if waiting >= maxUnreadRings {
		var rings [4096]byte
		_, _, _ = syscall.RawSyscall(syscall.SYS_READ, socket, uintptr(unsafe.Pointer(&rings)), uintptr(len(rings)))
	}
}

func isHungUp(socket uintptr) bool {
	poll, atOnce := unix.PollFd{Fd: int32(socket), Events: unix.POLLRDHUP}, unix.Timespec{}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&atOnce)), 0, 0, 0)
	return poll.Revents != 0
}
