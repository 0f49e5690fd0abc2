//go:build unix

package distribution

import (
	"io/fs"
	"os"
	"syscall"
)

// noFollow keeps an open from following a link.
const noFollow = syscall.O_NOFOLLOW

func owned(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
