package datafile

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file that gets its path only from link, or nil if the
// file system has no such files.
func createUnnamed(path string, mode fs.FileMode) (f *os.File, link func() error) {
	f, err := os.OpenFile(folderOf(path), os.O_WRONLY|unix.O_TMPFILE, mode)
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
