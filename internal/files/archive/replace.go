package archive

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/phx-grid/phx/internal/files"
)

// prepareToReplace readies what is staged for the place of an old regular file. A file that
// is no different is dropped, so that the old one keeps its times and its hard links. Any
// other gets the old one's owner and ACL.
func (u *unpacker) prepareToReplace(e entry, old fs.FileInfo) error {
	info, err := e.staged.Lstat(e.base)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	if info.Mode() == old.Mode() && info.Size() == old.Size() && u.sameContent(e) {
		return e.staged.Remove(e.base)
	}
	_ = e.staged.Chmod(e.base, 0o600) // some file systems have no modes
	staged, err := e.staged.OpenFile(e.base, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer staged.Close()
	if err := files.KeepAttributes(staged, filepath.Join(u.dest.Name(), e.name), old, info.Mode()); err != nil {
		return fmt.Errorf("%w; remove the old one first, or copy to another name", err)
	}
	return nil
}

// sameContent reports false also if a file cannot be read.
func (u *unpacker) sameContent(e entry) bool {
	a, err := e.staged.Open(e.base)
	if err != nil {
		return false
	}
	defer a.Close()
	b, err := e.target.Open(e.base)
	if err != nil {
		return false
	}
	defer b.Close()
	bufA, bufB := u.buf[:len(u.buf)/2], u.buf[len(u.buf)/2:]
	for {
		nA, errA := a.Read(bufA)
		nB, errB := io.ReadFull(b, bufB[:nA])
		if errB != nil || !bytes.Equal(bufA[:nA], bufB[:nB]) {
			return false
		} else if errA != nil {
			return errA == io.EOF
		}
	}
}
