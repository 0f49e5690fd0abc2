// Package archive packs files and folders into one stream, and unpacks that below a folder.
//
// The stream is a tar archive of files, folders and symbolic links, with their permission
// bits. It has no times or owners, so the same tree always gives the same bytes. pack.go
// writes it. unpack.go trusts nothing in it, and fills a hidden staging folder, whose
// contents merge.go then moves into place. replace.go is for a file that is there already, flush.go
// puts it all on disk, and one.go is for a single source whose name the receiver chooses.
package archive

import (
	"path"
	"path/filepath"
	"strings"
)

// Totals is how much an archive holds.
type Totals struct {
	// Files counts links too, but no folders.
	Files int
	Bytes int64
}

// validName reports whether name is a clean path with slashes that stays below a folder,
// or is "." for that folder. Unlike [io/fs.ValidPath], it allows bytes that are not UTF-8.
func validName(name string) bool {
	return filepath.IsLocal(name) && path.Clean(name) == name && filepath.ToSlash(name) == name && !strings.ContainsRune(name, 0)
}

// enclosing returns the nearest key of names that is a folder around name, which is valid.
func enclosing[V any](names map[string]V, name string) (folder string, found bool) {
	for name != "." && !found {
		name = path.Dir(name)
		_, found = names[name]
	}
	return name, found
}
