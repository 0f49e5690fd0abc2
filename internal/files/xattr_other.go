//go:build !linux

package files

import "os"

// HasACL reports false, as ACLs are read only on Linux.
func HasACL(string) bool { return false }

func keepExtended(*os.File, string) error { return nil }
