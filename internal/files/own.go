package files

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// Owned reports whether a file belongs to this user.
func Owned(info os.FileInfo) bool {
	uid, _ := ownerOf(info)
	return uid == os.Geteuid()
}

// MkdirOwn makes dir and its parents for this user alone, and then calls [CheckOwn].
func MkdirOwn(dir string) error { return cmp.Or(os.MkdirAll(dir, 0o700), CheckOwn(dir)) }

// CheckOwn fails if path leads through something that another user has made in a
// public folder. Once a folder in /tmp has been cleaned away, anybody can take its name.
func CheckOwn(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	// The check goes from the top down, because an entry can be trusted only if its folder
	// can.
	if err := CheckOwn(parent); err != nil {
		return err
	}
	around, errAround := os.Stat(parent)
	info, err := os.Lstat(path)
	if err := cmp.Or(errAround, err); err != nil {
		return err
	}
	if uid, _ := ownerOf(info); around.Mode()&0o002 != 0 && uid != 0 && !Owned(info) {
		return fmt.Errorf("%s belongs to another user, who could change what phx keeps in it", path)
	}
	return nil
}
