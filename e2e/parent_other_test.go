//go:build unix && !linux

package e2e

import "syscall"

// dieWithParent does nothing: it takes Linux.
func dieWithParent(*syscall.SysProcAttr) {}
