package archive

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/internal/files"
)

// StagingPrefix begins the name of a staging folder. Only a process that is killed leaves
// one behind.
const StagingPrefix = ".phx1-unpack-"

var (
	errCutShort       = errors.New("the archive is cut short")
	errFolderInTheWay = errors.New("it is a folder, which a file or a link does not replace")
)

// Unpack reads one archive from r, and no further, and puts its contents below dir, which
// must exist. Whatever r holds, nothing is written elsewhere. If names are given, the archive
// may hold only sources with those names, so that its sender cannot choose what to replace.
//
// Nothing appears until the whole archive has been read, and found to fit what is there.
// A file or a link then replaces a file or a link, and a folder is merged into a folder.
// Several calls may unpack into one folder at once. Errors of r are returned as they are.
// After a success, the files outlast a power cut.
func Unpack(r io.Reader, dir string, names ...string) (Totals, error) {
	return unpackInto(r, dir, names, files.Sync)
}

// UnpackScratch is [Unpack] for temporary files, which need not be flushed to disk.
func UnpackScratch(r io.Reader, dir string) (Totals, error) { return unpackInto(r, dir, nil, nil) }

func unpackInto(r io.Reader, dir string, names []string, sync func(*os.File) error) (Totals, error) {
	dest, err := os.OpenRoot(dir)
	if err != nil {
		return Totals{}, files.WriteError(dir, err)
	}
	defer dest.Close()
	if len(names) == 0 {
		names = []string{"."}
	}
	return unpack(r, dest, names, func(packed string) string { return packed }, sync)
}

// unpack puts each entry at the name that rename gives it. sync flushes a file or a folder, unless it is nil.
func unpack(r io.Reader, dest *os.Root, names []string, rename func(packed string) string, sync func(*os.File) error) (Totals, error) {
	u := unpacker{dest: dest, staging: StagingPrefix + rand.Text(), asked: map[string]bool{}, folders: map[string]folder{".": {}}, sync: sync}
	u.flushes.SetLimit(maxFlushes)
	for _, name := range names {
		u.asked[name] = true
	}
	if err := dest.Mkdir(u.staging, 0o700); err != nil {
		return Totals{}, u.writeError(".", err)
	}
	err := u.stage(r, rename)
	if err = cmp.Or(err, u.flushes.Wait()); err == nil { // no old file makes way for one that is not on disk
		err = cmp.Or(u.merge(), u.flushes.Wait())
	}
	return u.totals, cmp.Or(err, u.writeError(".", dest.RemoveAll(u.staging)))
}

type unpacker struct {
	dest    *os.Root
	staging string // its name in dest
	asked   map[string]bool
	folders map[string]folder // all that the staging folder has
	totals  Totals
	buf     []byte
	sync    func(*os.File) error
	flushes errgroup.Group

	// current is the staged folder of the last entry. It is kept open, as a Root walks
	// the whole path in every call.
	current     *os.Root
	currentName string
}

// folder is one that has been staged.
type folder struct {
	// listed is false for one that only leads to a source, and has no mode of its own.
	listed bool
	mode   fs.FileMode
}

// stage unpacks the archive into the staging folder.
func (u *unpacker) stage(r io.Reader, rename func(string) string) error {
	defer u.closeCurrent()
	u.buf = make([]byte, bufferBytes)
	// A tar.Reader takes the end of its input between two entries for the archive's end.
	in := tar.NewReader(files.IOFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if errors.Is(err, io.EOF) {
			if err = nil; n == 0 {
				err = errCutShort
			}
		}
		return n, err
	}))
	for {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := strings.TrimSuffix(h.Name, "/")
		if err := u.admit(name, h); err != nil {
			return err
		}
		if err := u.add(rename(name), h, in); err != nil {
			return err
		}
	}
}

// admit refuses an entry that Pack would not have written for the names that were asked for.
func (u *unpacker) admit(name string, h *tar.Header) error {
	if !validName(name) || name == "." {
		return fmt.Errorf("the archive has %q, which is no path below a folder", h.Name)
	}
	// PAX records can describe a sparse file, which is far larger than the archive.
	if kind := h.Typeflag; kind != tar.TypeReg && kind != tar.TypeDir && kind != tar.TypeSymlink || len(h.PAXRecords) > 0 {
		return fmt.Errorf("the archive has %q, which is no plain file, folder or symbolic link", name)
	}
	if _, inside := enclosing(u.asked, name); !inside && (!u.asked[name] || h.Typeflag == tar.TypeSymlink) {
		return fmt.Errorf("the archive has %q, which was not asked for", name)
	}
	return nil
}

func (u *unpacker) add(name string, h *tar.Header, content io.Reader) error {
	mode := fs.FileMode(h.Mode).Perm()
	switch isFolder := h.Typeflag == tar.TypeDir; {
	case name == "." && isFolder:
		return nil // it exists, and keeps its mode
	case name == ".":
		return u.writeError(name, errFolderInTheWay)
	case isFolder:
		return u.writeError(name, u.addFolder(name, folder{listed: true, mode: mode}))
	}
	parent, err := u.enter(path.Dir(name))
	if err != nil {
		return u.writeError(name, err)
	}
	u.totals.Files++
	if h.Typeflag == tar.TypeSymlink {
		return u.writeError(name, parent.Symlink(filepath.FromSlash(h.Linkname), path.Base(name)))
	}
	f, err := parent.OpenFile(path.Base(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return u.writeError(name, err)
	}
	_ = f.Chmod(mode) // some file systems have no modes
	n, err := io.CopyBuffer(files.Explained(f.Write, func(err error) error { return u.writeError(name, err) }), content, u.buf)
	if u.totals.Bytes += n; err != nil || u.sync == nil {
		return cmp.Or(err, u.writeError(name, f.Close()))
	}
	u.flush(name, f)
	return nil
}

// addFolder stages a folder. Until it is in place, its owner has every right to it.
func (u *unpacker) addFolder(name string, f folder) error {
	parent, err := u.enter(path.Dir(name))
	if err != nil {
		return err
	}
	if err := parent.Mkdir(path.Base(name), 0o777); err != nil {
		return err
	}
	if u.folders[name] = f; f.listed {
		setFolderMode(parent, path.Base(name), f.mode|0o700)
	}
	return nil
}

// setFolderMode keeps the set-group-ID bit that a folder has inherited.
func setFolderMode(root *os.Root, name string, mode fs.FileMode) {
	if info, err := root.Stat(name); err == nil && info.Mode().Perm() != mode {
		_ = root.Chmod(name, mode|info.Mode()&fs.ModeSetgid) // some file systems have no modes
	}
}

// enter opens a staged folder, which it makes if need be. That fails where a link has the
// name, so no entry is ever written through an earlier one.
func (u *unpacker) enter(name string) (_ *os.Root, err error) {
	if u.current != nil && u.currentName == name {
		return u.current, nil
	}
	if _, ok := u.folders[name]; !ok {
		if err := u.addFolder(name, folder{}); err != nil {
			return nil, err
		}
	}
	u.closeCurrent()
	u.current, err = u.dest.OpenRoot(path.Join(u.staging, name))
	u.currentName = name
	return u.current, err
}

func (u *unpacker) closeCurrent() {
	if u.current != nil {
		u.current.Close()
	}
}

func (u *unpacker) writeError(name string, err error) error {
	if err == nil {
		return nil
	}
	return files.WriteError(filepath.Join(u.dest.Name(), name), err)
}
