package e2e

import "syscall"

// dieWithParent ends a process with the test binary, which runs no cleanups when
// it times out or is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
