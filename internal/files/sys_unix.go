//go:build unix

package files

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// NoFollow is the flag that keeps an open from following a link.
const NoFollow = syscall.O_NOFOLLOW

// Open returns a file that writes to the descriptor, whose name is path.
func (d Descriptor) Open(path string) (*os.File, error) {
	if !d.Own {
		return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	}
	// Go opens its own files as close-on-exec, and no inherited one can be that.
	if flags, err := unix.FcntlInt(uintptr(d.Number), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, fmt.Errorf("descriptor %d is not open", d.Number)
	}
	if flags, err := unix.FcntlInt(uintptr(d.Number), unix.F_GETFL, 0); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, fmt.Errorf("descriptor %d is open only for reading", d.Number)
	}
	fd, err := unix.FcntlInt(uintptr(d.Number), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
