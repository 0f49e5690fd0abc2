package netlab

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace keeps a network namespace alive.
type namespace struct{ file *os.File }

func newNamespace() (ns namespace, err error) {
	err = away(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		ns.file, err = os.Open(threadNamespace)
		return err
	})
	return ns, err
}

// do calls f inside the namespace. The sockets and processes that f makes stay
// there, but those of goroutines that it starts are outside.
func (ns namespace) do(f func() error) error { return away(ns.enter, f) }

func (ns namespace) enter() error { return unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET) }

// path is how other programs can name the namespace.
func (ns namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// away calls f on a thread that leave has moved to another namespace. The thread
// is brought home, and not ended, as that would kill the processes it started.
func away(leave, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := leave(); err != nil {
		return err
	}
	defer func() {
		if err := (namespace{home}).enter(); err != nil {
			panic(fmt.Sprint("netlab: a thread is stuck in a namespace: ", err))
		}
	}()
	return f()
}
