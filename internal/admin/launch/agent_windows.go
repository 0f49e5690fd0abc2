package launch

import "syscall"

// ownSession has nothing to do: Windows can launch, and is never launched on.
func ownSession() *syscall.SysProcAttr { return nil }
