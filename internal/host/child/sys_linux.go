package child

import (
	"os"
	"path/filepath"
	"syscall"
)

// selfPath leads to the running image even after its file is removed or replaced.
func selfPath() (string, error) { return "/proc/self/exe", nil }

// RestoreName names this process after its first argument, for ps, top and
// pgrep. Linux names it after the path that was run: "exe", if [Self] started it.
func RestoreName() {
	threads, _ := filepath.Glob("/proc/self/task/*/comm") // the pattern is valid
	for _, comm := range threads {
		_ = os.WriteFile(comm, []byte(filepath.Base(os.Args[0])), 0) // the name is only for show
	}
}

// dieWithParent covers the command itself until the guard knows of it, and where
// there is no guard.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
