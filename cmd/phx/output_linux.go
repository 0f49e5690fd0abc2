package main

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file that gets its path only from link, or nil if the
// file system has no such files.
func createUnnamed(path string) (f *os.File, link func() error) {
	f, err := os.OpenFile(folderOf(path), os.O_WRONLY|unix.O_TMPFILE, 0o666)
	if err != nil {
		return nil, nil
	}
	self := fmt.Sprint("/proc/self/fd/", f.Fd())
	if _, err := os.Stat(self); err != nil {
		f.Close()
		return nil, nil
	}
	return f, func() error { return unix.Linkat(unix.AT_FDCWD, self, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) }
}

// keepOwner gives f the group and the owner of old, as far as this user may.
func keepOwner(f *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(-1, int(stat.Gid))
		_ = f.Chown(int(stat.Uid), -1)
	}
}
