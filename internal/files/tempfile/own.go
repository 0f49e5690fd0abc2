package tempfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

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
	// From the top down, as only what is inside a trusted folder stays as it is seen.
	if err := CheckOwn(parent); err != nil {
		return err
	}
	around, errAround := os.Stat(parent)
	info, err := os.Lstat(path)
	if err := cmp.Or(errAround, err); err != nil {
		return err
	}
	if around.Mode()&0o002 != 0 && foreign(info) {
		return fmt.Errorf("%s belongs to another user, who could change what phx keeps in it", path)
	}
	return nil
}
