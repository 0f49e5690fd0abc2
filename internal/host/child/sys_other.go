//go:build !linux

package child

import (
	"fmt"
	"os"
	"syscall"
)

// selfAtStart is nil if the program's file could not be found.
var _, selfAtStart, _ = statSelf()

func statSelf() (path string, info os.FileInfo, err error) {
	if path, err = os.Executable(); err == nil {
		info, err = os.Stat(path)
	}
	return path, info, err
}

// selfPath refuses a file that has changed: only Linux can run an image that has no path.
func selfPath() (string, error) {
	path, info, err := statSelf()
	if err != nil || !os.SameFile(info, selfAtStart) || !info.ModTime().Equal(selfAtStart.ModTime()) {
		return "", fmt.Errorf("%s has been removed or replaced since this process started: start it again", path)
	}
	return path, nil
}

// RestoreName has nothing to do where [Self] runs the program by its own path.
func RestoreName() {}

// dieWithParent does nothing, as only Linux can signal a child at its parent's death.
func dieWithParent(*syscall.SysProcAttr) {}
