package machine

import (
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// unusedAddresses is address space that a node takes and leaves empty: the ballast, the
// rest of the heap's last 64 MiB, and the stacks of threads.
const unusedAddresses = 160 << 20

// processLimits returns what ulimit -v and -d leave. Go has taken over a gigabyte of
// addresses before main begins. The answer is that of the first call, before any job.
var processLimits = sync.OnceValue(func() []limit {
	size := readProcessSize()
	var limits []limit
	for resource, taken := range map[int]int64{unix.RLIMIT_AS: size.virtual, unix.RLIMIT_DATA: size.data} {
		var l unix.Rlimit
		if unix.Getrlimit(resource, &l) == nil && l.Cur < math.MaxInt64 {
			limits = append(limits, limit{bytes: max(int64(l.Cur)-taken-unusedAddresses, 0)})
		}
	}
	return limits
})

func readProcessSize() processSize {
	text, _ := os.ReadFile("/proc/self/statm") // without /proc, the size is unknown
	fields := strings.Fields(string(text))
	if len(fields) < 6 {
		return processSize{}
	}
	bytes := func(i int) int64 {
		pages, _ := strconv.ParseInt(fields[i], 10, 64)
		return pages * int64(os.Getpagesize())
	}
	return processSize{virtual: bytes(0), resident: bytes(1), data: bytes(5)}
}

// inode identifies a cgroup, also among containers that see it under different paths.
func inode(root fs.FS, dir string) uint64 {
	if info, err := fs.Stat(root, dir); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return stat.Ino
		}
	}
	return 0
}

// bindName holds the name of an abstract Unix socket. Nothing can connect to it.
func bindName(name string) (release func(), err error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(func() { _ = unix.Close(fd) }) // nothing was written
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
