package shm

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// The memory is the two controls, and then the two rings. headerBytes is a
	// multiple of every size of page.
	headerBytes = 64 << 10
	memoryBytes = headerBytes + 2*ringBytes

	// Memory that shrank would kill whoever touched it.
	seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
)

func newMemory() (int, error) {
	memory, err := unix.MemfdCreate("phx-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, os.NewSyscallError("memfd_create", err)
	}
	if err = unix.Ftruncate(memory, memoryBytes); err == nil {
		_, err = unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		unix.Close(memory)
		return 0, fmt.Errorf("size the shared memory: %w", err)
	}
	return memory, nil
}

// mapRings lays the memory out as header, ring 0, ring 0, ring 1, ring 1.
func mapRings(memory int) (rings [2]ring, unmap func(), err error) {
	var stat unix.Stat_t
	sealed, err := unix.FcntlInt(uintptr(memory), unix.F_GET_SEALS, 0)
	if err != nil || sealed&seals != seals || unix.Fstat(memory, &stat) != nil || stat.Size != memoryBytes {
		return rings, nil, errors.New("the peer's memory is not sealed at the right size")
	}
	all, err := unix.Mmap(-1, 0, headerBytes+4*ringBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return rings, nil, os.NewSyscallError("mmap", err)
	}
	unmap = func() { _ = unix.Munmap(all) } // it fails only for what is not mapped
	for _, view := range []struct{ at, from, bytes int }{
		{0, 0, headerBytes + ringBytes},
		{headerBytes + ringBytes, headerBytes, 2 * ringBytes},
		{headerBytes + 3*ringBytes, headerBytes + ringBytes, ringBytes},
	} {
		_, err := unix.MmapPtr(memory, int64(view.from), unsafe.Pointer(&all[view.at]), uintptr(view.bytes),
			unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
		if err != nil {
			unmap()
			return rings, nil, os.NewSyscallError("mmap", err)
		}
	}
	_ = unix.Madvise(all, unix.MADV_NOHUGEPAGE) // it fails where there are none to avoid
	controls := (*[2]control)(unsafe.Pointer(&all[0]))
	for i := range rings {
		rings[i] = ring{&controls[i], (*[2 * ringBytes]byte)(all[headerBytes+2*i*ringBytes:])}
	}
	return rings, unmap, nil
}
