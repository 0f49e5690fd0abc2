package archive

import (
	"cmp"
	"os"
	"runtime"
)

// maxFlushes is how many files are flushed at once. A file system commits those together,
// so that many small files do not each wait for the disk.
const maxFlushes = 32

// flush begins to put a file on disk, and then closes it. u.flushes has the outcome.
func (u *unpacker) flush(name string, f *os.File) {
	u.flushes.Go(func() error { return u.writeError(name, cmp.Or(u.sync(f), f.Close())) })
}

// flushFolders is flush for the entries of folders that are in place.
func (u *unpacker) flushFolders(names []string) {
	if u.sync == nil || runtime.GOOS == "windows" { // which cannot flush a folder
		return
	}
	for _, name := range names {
		if f, err := u.dest.Open(name); err == nil { // a folder may be writable, and not readable
			u.flush(name, f)
		}
	}
}
