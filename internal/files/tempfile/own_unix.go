//go:build unix

package tempfile

import (
	"os"
	"syscall"
)

// foreign reports whether a file's owner is neither this user nor root.
func foreign(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid()
}
