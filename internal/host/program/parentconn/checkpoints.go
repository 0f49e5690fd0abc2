package parentconn

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/job/checkpoint"
)

const laterPrefix = "job-"

// LaterFolder returns where a program's nth job on cells keeps its checkpoints, if the
// first has dir. A resumed program runs its finished jobs again, and they must not
// come upon the checkpoints of the one that was cut short.
func LaterFolder(dir string, nth int64) string {
	return filepath.Join(dir, fmt.Sprint(laterPrefix, nth))
}

// Unfinished reports whether dir has checkpoints, of a first job or a later one.
func Unfinished(dir string) bool {
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed has none to resume
	return checkpoint.Exists(dir) || slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), laterPrefix) && checkpoint.Exists(filepath.Join(dir, e.Name()))
	})
}
