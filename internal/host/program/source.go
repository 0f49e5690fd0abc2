package program

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/files/tempfile"
)

// Source is where the builds of a program come from.
type Source struct {
	folder   string // of a package, if there is one
	opened   time.Time
	binaries map[string]string // by platform
}

// Open takes the folder of a package, or a binary for each platform.
func Open(paths ...string) (Source, error) {
	s := Source{binaries: map[string]string{}}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return s, fmt.Errorf("cannot run %s: %w", path, errors.Unwrap(err))
		case info.IsDir():
			return Source{folder: path, opened: time.Now()}, nil
		case !info.Mode().IsRegular():
			return s, fmt.Errorf("%s is neither a file nor a folder", path)
		}
		platform, err := inspect(path)
		if err != nil {
			return s, fmt.Errorf("%s %w", path, err)
		}
		if s.binaries[platform], err = filepath.Abs(path); err != nil {
			return s, err
		}
	}
	return s, nil
}

// Has reports whether there is a binary for the platform, or may be once it is built.
func (s Source) Has(platform string) bool { return s.folder != "" || s.binaries[platform] != "" }

// Build returns the path of the binary for a platform, which is valid until
// discard. notify gets a message before a build, which may take a while.
func (s Source) Build(ctx context.Context, platform string, notify func(string)) (path string, discard func(), err error) {
	switch {
	case !s.Has(platform):
		return "", nil, fmt.Errorf("it is %s, and the program is built only for %s",
			platform, strings.Join(slices.Sorted(maps.Keys(s.binaries)), " and "))
	case s.folder == "":
		return s.binaries[platform], func() {}, nil
	}
	notify(fmt.Sprintf("building %s for %s", s.folder, platform))
	dir, err := tempfile.ExecDir()
	if err == nil {
		dir, err = os.MkdirTemp(dir, "phx-build-")
	}
	if err != nil {
		return "", nil, err
	}
	discard = func() { _ = os.RemoveAll(dir) } // the system clears its temporary folder in the end
	if path, err = compile(ctx, s.folder, platform, dir); err != nil {
		discard()
		return "", nil, err
	}
	return path, discard, nil
}

// maxNameBytes keeps a job's ID short enough to type.
const maxNameBytes = 32

var notInName = regexp.MustCompile(`\W`)

// Name returns what the program at path is called, in characters that need no quoting.
func Name(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	name := notInName.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), ".exe"), "-")
	if name = strings.Trim(name[:min(len(name), maxNameBytes)], "-"); name == "" {
		return "program"
	}
	return name
}
