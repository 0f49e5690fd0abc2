package distribution

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/phx-grid/phx/internal/files"
)

// expand returns what a user's path means on this node, where a relative one starts in dir.
func expand(dir, path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, err := os.UserHomeDir()
		return home + rest, err
	} else if !filepath.IsAbs(path) {
		return filepath.Join(dir, path), nil
	}
	return path, nil
}

// namesFolder reports whether a path can only be a folder's, by how it ends.
func namesFolder(path string) bool {
	_, last := filepath.Split(path)
	return last == "" || last == "." || last == ".."
}

// prepare returns the absolute path of a user's dest, and whether that is a folder. It
// creates one that ends in a slash.
func prepare(dir, dest string) (path string, isFolder bool, err error) {
	if path, err = expand(dir, dest); err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", false, files.WriteError(dest, err)
	}
	if namesFolder(dest) {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return "", false, files.WriteError(path, err)
		}
	}
	info, err := os.Stat(path)
	return path, err == nil && info.IsDir(), nil
}

// destination returns the absolute path, with links followed, that a user's dest
// means on this node for a file of that name.
func destination(dir, dest, name string) (string, error) {
	path, isFolder, err := prepare(dir, dest)
	if err != nil {
		return "", err
	} else if isFolder {
		path = filepath.Join(path, name)
	}
	return fileOrFree(path)
}

// fileOrFree returns path with links followed, if a regular file is there or can be made there.
func fileOrFree(path string) (string, error) {
	if _, named := files.DescriptorAt(path); named {
		return "", fmt.Errorf("cannot write %s: it is a descriptor, not a file", path)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("there is no folder %s: a destination that ends in / is created", filepath.Dir(path))
		}
		if _, err := os.Lstat(path); err == nil {
			return "", fmt.Errorf("cannot write %s: it is a link to a file that does not exist", path)
		}
		return path, nil
	case err != nil:
		return "", files.WriteError(path, err)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	return filepath.EvalSymlinks(path)
}

// landing is where an archive is unpacked: its source becomes Name, and nothing is written outside Dir.
type landing struct {
	Dir, Name string
	// IsDest says that the copy takes the name of the user's dest, which is no folder yet.
	IsDest bool
	// Exists says that a folder is at Name already.
	Exists bool
}

func (l landing) path() string { return filepath.Join(l.Dir, l.Name) }

// anchor returns the path beside which the temporary files lie. They go into a folder that
// exists, as the one around it may be read-only, or on a small disk.
func (l landing) anchor() string {
	if l.Exists {
		return filepath.Join(l.path(), ".phx1-contents")
	}
	return l.path()
}

// findLanding is [destination] for an archive. It follows no link at name, which an earlier
// archive may have put there. A name of "." stands for a folder's contents.
func findLanding(dir, dest, name string) (landing, error) {
	path, isFolder, err := prepare(dir, dest)
	if err != nil || isFolder {
		info, errStat := os.Lstat(filepath.Join(path, name))
		return landing{Dir: path, Name: name, Exists: name == "." || errStat == nil && info.IsDir()}, err
	}
	path, err = fileOrFree(path)
	return landing{Dir: filepath.Dir(path), Name: filepath.Base(path), IsDest: true}, err
}
