//go:build !linux

package tempfile

// InMemory reports false: macOS and Windows keep temporary files on a disk.
func InMemory(string) bool { return false }

func noExec(string) bool { return false }
