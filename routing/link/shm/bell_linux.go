package shm

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxSounds is how many rings stay unread. A socket of bellBytes holds some hundreds.
const (
	maxSounds = 16
	bellBytes = 128 << 10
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
	if err == nil { // whatever the system's default
		err = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, bellBytes)
	}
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
		hush(socket)
		hungUp := isHungUp(socket)
		if err = heard(hungUp); hungUp {
			err = cmp.Or(err, io.EOF)
		}
		return err != nil
	})
	return cmp.Or(err, closed)
}

// hush reads the rings that have come, once they are many. Each new one is heard
// all the same, and a read would wake the ringer, to tell it that it has room.
func hush(socket uintptr) {
	var waiting int32
	_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, socket, unix.TIOCINQ, uintptr(unsafe.Pointer(&waiting)))
	if waiting >= maxSounds {
		var sounds [4096]byte
		_, _, _ = syscall.RawSyscall(syscall.SYS_READ, socket, uintptr(unsafe.Pointer(&sounds)), uintptr(len(sounds)))
	}
}

func isHungUp(socket uintptr) bool {
	poll, atOnce := unix.PollFd{Fd: int32(socket), Events: unix.POLLRDHUP}, unix.Timespec{}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&atOnce)), 0, 0, 0)
	return poll.Revents != 0
}
