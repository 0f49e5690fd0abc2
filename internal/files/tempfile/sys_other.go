//go:build !linux

package tempfile

import (
	"io/fs"
	"os"
)

// InMemory reports false: macOS and Windows keep temporary files on a disk.
func InMemory(string) bool { return false }

func noExec(string) bool { return false }

// CreateUnnamed returns nil, as only Linux has files without a name.
func CreateUnnamed(string, fs.FileMode) (f *os.File, link func(path string) error) { return nil, nil }

// Free does not know the free space, as that is read only on Linux.
func Free(string) (bytes int64, known bool) { return 0, false }
