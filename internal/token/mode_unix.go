//go:build unix

package token

import (
	"io/fs"
	"os"
	"syscall"
)

// openToOthers reports whether other users may read or write a file. The group
// counts only on the user's own file: systemd's credentials and Kubernetes'
// secrets belong to root, and let a service in through the group's bits.
func openToOthers(info fs.FileInfo) bool {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return info.Mode()&0o006 != 0
	}
	return info.Mode()&0o066 != 0
}
