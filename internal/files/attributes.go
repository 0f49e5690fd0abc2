package files

import (
	"fmt"
	"io/fs"
	"os"
)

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
