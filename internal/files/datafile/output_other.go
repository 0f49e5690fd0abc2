//go:build !linux

package datafile

import (
	"io/fs"
	"os"
)

func createUnnamed(string, fs.FileMode) (f *os.File, link func() error) { return nil, nil }
