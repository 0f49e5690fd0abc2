package local

import "syscall"

// ownProcessGroup keeps the console's Ctrl-C from a worker, as on Unix.
func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
