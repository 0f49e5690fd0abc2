package archive

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// merge moves what is staged into place, unless some of it does not fit there.
func (u *unpacker) merge() error {
	if err := u.eachStaged(".", u.check); err != nil {
		return err
	}
	// The list is made first, since move drops the folders that were there already.
	changed := slices.Sorted(maps.Keys(u.folders))
	if err := u.eachStaged(".", u.move); err != nil {
		return err
	}
	u.flushFolders(changed)
	// A read-only folder could not have been filled or moved. The innermost come first.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(u.folders))) {
		if f := u.folders[name]; f.listed && f.mode&0o700 != 0o700 {
			setFolderMode(u.dest, name, f.mode)
		}
	}
	return nil
}

// entry is a staged file, link or folder. The folders around it and around its place are
// open, as a Root walks the whole path in every call.
type entry struct {
	name, base     string
	staged, target *os.Root
}

// eachStaged visits what is staged for a folder that exists.
func (u *unpacker) eachStaged(folder string, visit func(entry) error) error {
	staged, err := u.dest.OpenRoot(path.Join(u.staging, folder))
	if err != nil {
		return u.writeError(folder, err)
	}
	defer staged.Close()
	target, err := u.dest.OpenRoot(folder)
	if err != nil {
		return u.writeError(folder, err)
	}
	defer target.Close()
	dir, err := staged.Open(".")
	if err != nil {
		return u.writeError(folder, err)
	}
	names, err := dir.Readdirnames(0)
	if dir.Close(); err != nil {
		return u.writeError(folder, err)
	}
	for _, base := range names {
		if err := visit(entry{path.Join(folder, base), base, staged, target}); err != nil {
			return err
		}
	}
	return nil
}

// check fails if something is in the way of a staged entry, or of one inside it.
func (u *unpacker) check(e entry) error {
	name := e.name
	staged, isFolder := u.folders[name]
	old, err := e.target.Lstat(e.base)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && isFolder && !staged.listed {
		old, err = u.dest.Stat(name) // the way to a source may lead through a link that stays below dest
	}
	switch {
	case err != nil:
	case isFolder && old.IsDir():
		return u.eachStaged(name, u.check)
	case isFolder:
		err = errors.New("it is a file or a link, which a folder does not replace")
	case old.IsDir():
		err = errFolderInTheWay
	case old.Mode().IsRegular():
		err = u.prepareToReplace(e, old)
	case old.Mode().Type() != fs.ModeSymlink:
		err = errors.New("it is not a regular file")
	}
	return u.writeError(name, err)
}

// move renames a staged entry into place. Where a folder is there, which another call may
// have made since the check, it moves the contents, and that folder keeps its mode.
func (u *unpacker) move(e entry) error {
	name := e.name
	err := u.dest.Rename(path.Join(u.staging, name), name)
	if _, isFolder := u.folders[name]; err != nil && isFolder {
		if old, errStat := u.dest.Stat(name); errStat == nil && old.IsDir() {
			delete(u.folders, name)
			return u.eachStaged(name, u.move)
		}
	}
	return u.writeError(name, err)
}
