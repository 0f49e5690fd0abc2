//go:build !linux

package main

import (
	"io/fs"
	"os"
)

func createUnnamed(string) (f *os.File, link func() error) { return nil, nil }

func keepOwner(*os.File, fs.FileInfo) {}
