//go:build !linux

package main

import "os"

func createUnnamed(string) (f *os.File, link func() error) { return nil, nil }
