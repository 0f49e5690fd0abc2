package offheap

import "golang.org/x/sys/unix"

// preferHugePages spares most of the page faults, which otherwise cost more
// than filling the buffer does.
func preferHugePages(data []byte) {
	_ = unix.Madvise(data, unix.MADV_HUGEPAGE) // advice that a kernel may refuse
}

func discard(data []byte) {
	_ = unix.Madvise(data, unix.MADV_DONTNEED) // if it is refused, the memory just stays
}
