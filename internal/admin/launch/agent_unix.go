//go:build unix

package launch

import "syscall"

// ownSession keeps a node from whatever is done to the SSH session at its end.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
