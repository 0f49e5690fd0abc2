package files

import (
	"cmp"
	"fmt"
	"io/fs"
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

// KeepAttributes gives f the owner, group, ACL and other extended attributes of old, which
// is at path. If old has no ACL, f gets the permission bits of mode. Until the call, f
// should be open only to its owner. After an error, f must not replace old.
func KeepAttributes(f *os.File, path string, old fs.FileInfo, mode fs.FileMode) error {
	fresh, err := f.Stat()
	if err != nil {
		return err
	}
	uid, gid := ownerOf(old)
	freshUID, freshGID := ownerOf(fresh)

	// The group comes before the rights that are meant for it. The owner comes
	// last, since only the owner may set the rest.
	if gid != freshGID && f.Chown(-1, gid) != nil {
		return fmt.Errorf("a new file cannot be given its group, %d", gid)
	}
	if err := keepExtended(f, path); err != nil {
		return err
	}
	// NFS may drop an ACL of its own kind at any chmod.
	if now, err := f.Stat(); !HasACL(path) && (err != nil || now.Mode().Perm() != mode.Perm()) {
		_ = f.Chmod(mode.Perm()) // some file systems have no modes
	}
	if uid != freshUID && f.Chown(uid, -1) != nil {
		return fmt.Errorf("a new file cannot be given its owner, %d", uid)
	}
	return nil
}
