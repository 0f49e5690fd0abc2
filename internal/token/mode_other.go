//go:build !unix

package token

import "io/fs"

// openToOthers cannot tell, as modes mean nothing here.
func openToOthers(fs.FileInfo) bool { return false }
