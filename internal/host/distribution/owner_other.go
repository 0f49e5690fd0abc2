//go:build !unix

package distribution

import "io/fs"

const noFollow = 0

func owned(fs.FileInfo) bool { return true }
