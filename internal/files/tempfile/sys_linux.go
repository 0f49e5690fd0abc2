package tempfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// InMemory reports whether the files in dir take up memory, and not a disk.
func InMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && (uint32(fs.Type) == unix.TMPFS_MAGIC || uint32(fs.Type) == unix.RAMFS_MAGIC)
}

func noExec(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0
}

// CreateUnnamed returns a file in dir that gets a path only from link, or nil if the
// file system has no such files.
func CreateUnnamed(dir string, mode fs.FileMode) (f *os.File, link func(path string) error) {
	f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, mode)
	if err != nil {
		return nil, nil
	}
	self := fmt.Sprint("/proc/self/fd/", f.Fd())
	if _, err := os.Stat(self); err != nil {
		f.Close()
		return nil, nil
	}
	return f, func(path string) error {
		raw, err := f.SyscallConn()
		if err != nil {
			return err
		}
		// Control fails after a Close, when the descriptor's number may be another file's.
		closed := raw.Control(func(uintptr) { err = unix.Linkat(unix.AT_FDCWD, self, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) })
		return cmp.Or(closed, err)
	}
}

// Free returns the bytes that this user can still write in dir, if the system tells.
func Free(dir string) (bytes int64, known bool) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return 0, false
	}
	return int64(fs.Bavail) * int64(fs.Bsize), true //nolint:unconvert // the field's type differs between processors
}
