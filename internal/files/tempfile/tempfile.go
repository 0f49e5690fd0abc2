// Package tempfile makes temporary files on a disk. They do not outlive the
// process, even one that is killed.
package tempfile

import (
	"errors"
	"os"
)

// File is a temporary file whose disk space is freed by Close.
type File struct {
	*os.File
	named bool // the system would not unlink an open file, as Windows will not
}

// New creates a file in dir, or in [Dir] if dir is empty, and unlinks it.
// Where open files cannot be unlinked it is removed by Close instead.
func New(dir string) (_ *File, err error) {
	if dir == "" {
		if dir, err = Dir(); err != nil {
			return nil, err
		}
	}
	f, err := os.CreateTemp(dir, "phx-*.tmp")
	if err != nil {
		return nil, err
	}
	return &File{File: f, named: os.Remove(f.Name()) != nil}, nil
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
