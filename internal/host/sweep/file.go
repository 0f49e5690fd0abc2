package sweep

import (
	"fmt"
	"path/filepath"
	"strings"
)

// File is a file or a folder of --basefile, --transferfile or --return.
//
// Only the spelling of its paths is checked. To be safe from symbolic links and from other
// machines, write through an [os.Root].
type File struct {
	// Path is the file on the caller's machine. That of a returned file is below the caller's folder.
	Path string
	// Name is the file below the task's folder, with forward slashes.
	Name string
}

// sentFile places a file in a task's folder. As with rsync, it keeps its path, or the part after "/./".
func sentFile(flag, path string) (File, error) {
	name := filepath.ToSlash(path)
	if _, rest, cut := strings.Cut(name, "/./"); cut {
		name = rest
	}
	switch {
	case path == "":
		return File{}, fmt.Errorf("%s has come to an empty name", flag)
	case !filepath.IsLocal(name):
		return File{}, fmt.Errorf("%s %s would lie outside the task's folder: give a path below this folder, or put /./ before the part that the task is to see", flag, path)
	}
	return File{filepath.Clean(path), filepath.ToSlash(filepath.Clean(name))}, nil
}

func returnedFile(flag, path string) (File, error) {
	if path != "" && !filepath.IsLocal(path) {
		return File{}, fmt.Errorf("%s %s is not below this folder, and nothing is written elsewhere", flag, path)
	}
	return sentFile(flag, path)
}
