package lifeline

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/routing/peer"
)

var errOtherFile = errors.New("the file is not that node's lifeline")

// New returns a lifeline for the node id, or none if the system does not allow it.
func New(id peer.ID) Line {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	var ends [2]int
	if bootErr != nil || namespaceErr != nil || unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return Line{}
	}
	machine := sha256.Sum256(fmt.Append(boot, namespace, os.Geteuid()))
	l := Line{
		Address: Address{Machine: binary.LittleEndian.Uint64(machine[:]), PID: int32(os.Getpid()), File: int32(ends[0])},
		reader:  os.NewFile(uintptr(ends[0]), "lifeline"), writer: os.NewFile(uintptr(ends[1]), "lifeline"),
	}
	if os.Chtimes(fmt.Sprint("/proc/self/fd/", ends[0]), stamp(id), stamp(id)) != nil {
		l.Close()
		return Line{}
	}
	return l
}

// stamp is the time of modification that marks a pipe as a node's lifeline. The address
// alone could lead to another pipe: PIDs and files' numbers are used again, and the
// clones of a virtual machine have one boot ID.
func stamp(id peer.ID) time.Time {
	return time.Unix(0, int64(binary.LittleEndian.Uint64(id[:])>>4))
}

// Watch opens the lifeline of the node id. If it fails, the node may be dead or alive.
func Watch(id peer.ID, at Address) (Witness, error) {
	check := func(info os.FileInfo, err error) error {
		if err == nil && (info.Mode().Type() != os.ModeNamedPipe || !info.ModTime().Equal(stamp(id))) {
			return errOtherFile
		}
		return err
	}
	// Opening a stranger's file could disturb it, so the first check comes before.
	path := fmt.Sprintf("/proc/%d/fd/%d", at.PID, at.File)
	if err := check(os.Stat(path)); err != nil {
		return Witness{}, err
	}
	pipe, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return Witness{}, err
	}
	if err := check(pipe.Stat()); err != nil {
		pipe.Close()
		return Witness{}, err
	}
	return Witness{pipe}, nil
}

// AwaitDeath waits until the node has ended or the witness is closed, and reports
// whether the node has ended without a goodbye.
func (w Witness) AwaitDeath() (died bool) {
	raw, err := w.pipe.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Read(func(pipe uintptr) (ended bool) { // it fails once the witness is closed
		state := []unix.PollFd{{Fd: int32(pipe)}}
		for {
			if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		if state[0].Revents&unix.POLLHUP == 0 {
			return false
		}
		written, err := unix.IoctlGetUint32(int(pipe), unix.TIOCINQ)
		died = err == nil && written == 0
		return true
	})
	return died
}
