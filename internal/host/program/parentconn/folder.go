package parentconn

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
)

var laterName = regexp.MustCompile(`^job-\d+$`)

// LaterFolder returns the subfolder in which a program's nth job on cells keeps its checkpoints.
// The first has the folder itself. A resumed program calls each job's Run again, and each must find its own.
func LaterFolder(nth int64) string { return fmt.Sprint("job-", nth) }

// jobFolders returns the folders of all jobs, relative to dir, which comes first.
func jobFolders(dir string) []string {
	folders := []string{"."}
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed has none to resume
	for _, e := range entries {
		if laterName.MatchString(e.Name()) {
			folders = append(folders, e.Name())
		}
	}
	return folders
}

// ResumeFiles returns the fewest files that a resume of an app or a program needs: for
// each job on cells, its record if it has finished, and otherwise its newest checkpoint,
// and for each job of tasks its journal.
// The names are relative to dir, have slashes, and are sorted.
//
// It takes no lock, so it may be called while the job runs. Each file is whole and never
// changes, but the job removes it once it has newer ones.
func ResumeFiles(dir string) (names []string) {
	for _, folder := range jobFolders(dir) {
		for _, name := range checkpoint.ResumeFiles(filepath.Join(dir, folder)) {
			names = append(names, path.Join(folder, name))
		}
	}
	slices.Sort(names)
	return names
}

// Unfinished reports whether dir has anything to resume, of a first job or a later one.
func Unfinished(dir string) bool { return len(ResumeFiles(dir)) > 0 }

// RemoveFinished removes the records of a program's finished jobs, once it has succeeded.
func RemoveFinished(dir string) error { return removeFromEach(dir, checkpoint.RemoveFinished) }

// RemoveUntil removes the checkpoints that a job had left by a time, once it has succeeded elsewhere.
func RemoveUntil(dir string, t time.Time) error {
	return removeFromEach(dir, func(folder string) error { return checkpoint.RemoveUntil(folder, t) })
}

func removeFromEach(dir string, remove func(folder string) error) (err error) {
	for _, folder := range slices.Backward(jobFolders(dir)) {
		err = errors.Join(err, remove(filepath.Join(dir, folder)))
		if folder != "." {
			_ = os.Remove(filepath.Join(dir, folder)) // fails if other files stay
		}
	}
	return err
}
