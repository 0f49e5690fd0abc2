// Package tempfile makes temporary files on a disk. They do not outlive the
// process, even one that is killed.
package tempfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/phx-grid/phx/internal/files"
)

// File is a temporary file whose disk space is freed by Close.
type File struct {
	*os.File
	named bool // the system would not unlink an open file, as Windows will not
	link  func(path string) error
}

// New creates a file in dir, or in [Dir] if dir is empty, and unlinks it.
// Where open files cannot be unlinked it is removed by Close instead.
func New(dir string) (_ *File, err error) {
	if dir == "" {
		if dir, err = Dir(); err != nil {
			return nil, err
		}
	}
	if f, link := CreateUnnamed(dir, 0o600); f != nil {
		return &File{File: f, link: link}, nil
	}
	f, err := os.CreateTemp(dir, "phx-*.tmp")
	if err != nil {
		return nil, err
	}
	return &File{File: f, named: os.Remove(f.Name()) != nil}, nil
}

// Link gives the file a path on its file system, so that it outlives the process after
// all. Most systems cannot, and the caller then has to copy it.
func (f *File) Link(path string) error {
	if f.link == nil {
		return errors.ErrUnsupported
	}
	return f.link(path)
}

// Close closes the file and discards its contents.
func (f *File) Close() error {
	err := f.File.Close()
	if f.named {
		f.named = false
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return err
}

// Dir returns a folder for temporary files, which it has just written in.
//
// A folder that TMPDIR names is the user's choice, and no other is tried.
// Otherwise it is the first usual place that is on a disk, or failing that one
// that is in memory.
func Dir() (string, error) { return find(func(string) bool { return false }) }

// ExecDir is [Dir] for files that are to be run.
func ExecDir() (string, error) { return find(noExec) }

func find(unfit func(dir string) bool) (string, error) {
	// Slurm and many profiles set TMPDIR to /tmp, so that value is not taken for a choice.
	if dir := os.Getenv("TMPDIR"); dir != "" && filepath.Clean(dir) != "/tmp" {
		if err := probe(dir); err != nil {
			return "", fmt.Errorf("TMPDIR is %s, where no temporary file can be written: %w; name another folder, or unset it", dir, err)
		}
		return dir, nil
	}
	cache, _ := os.UserCacheDir() // empty if there is none
	home, _ := os.UserHomeDir()   // likewise
	work, _ := os.Getwd()         // likewise
	return choose(slices.DeleteFunc([]string{os.TempDir(), "/var/tmp", cache, home, work, "/dev/shm"}, unfit)...)
}

func choose(dirs ...string) (string, error) {
	var memory string
	for _, dir := range dirs {
		if dir == "" || probe(dir) != nil {
			continue
		}
		if !InMemory(dir) {
			return dir, nil
		}
		memory = cmp.Or(memory, dir)
	}
	if memory == "" {
		return "", fmt.Errorf("there is no place for temporary files in %s, /var/tmp, the home folder or the working folder: name a folder with TMPDIR", os.TempDir())
	}
	return memory, nil
}

// probe writes a byte, because a full disk still takes an empty file.
func probe(dir string) error {
	f, err := New(dir)
	if err == nil {
		_, err = f.Write([]byte{0})
		err = errors.Join(err, f.Close())
	}
	return files.WithoutPath(err) // the file's random name tells nothing
}
