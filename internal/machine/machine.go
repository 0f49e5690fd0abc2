// Package machine says how much of its machine a process may use.
package machine

import (
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// assumedMemory stands in where the system does not tell its size.
const assumedMemory = 4 << 30

// CPUs returns the number of CPUs that the process may use. Go's runtime has
// already weighed the affinity mask, the cgroup's quota and GOMAXPROCS.
func CPUs() int { return runtime.GOMAXPROCS(0) }

// Memory returns the bytes that jobs may take by default: most of the
// machine's memory, or of the cgroup's limit if that is lower.
func Memory() int64 { return budget(memlimit.FromSystem, memlimit.FromCgroup) }

func budget(system, cgroup memlimit.Provider) int64 {
	bytes, err := system()
	if err != nil {
		bytes = assumedMemory
	}
	if limit, err := cgroup(); err == nil {
		bytes = min(bytes, limit)
	}
	// The rest is for the system, the runtime's buffers and the collector.
	return int64(bytes / 5 * 4)
}
