//go:build unix

package local

import "syscall"

// ownProcessGroup keeps the terminal's Ctrl-C from a worker. The driver gets it
// alone, and ends the job before the workers would start handing it around.
func ownProcessGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
