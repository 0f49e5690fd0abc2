package child

import "syscall"

// dieWithParent covers the command itself until the guard knows of it, and where
// there is no guard.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
