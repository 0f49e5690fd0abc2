//go:build !unix

package spread

import "io/fs"

const noFollow = 0

func owned(fs.FileInfo) bool { return true }
