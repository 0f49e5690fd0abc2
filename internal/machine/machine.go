// Package machine says how much of its machine a process may use, and names its
// failure domain, the zone.
//
//	memory.go  the default budget, from all limits; cgroup.go reads those of cgroups
//	share.go   divides a limit among the nodes that are under it
//	hold.go    keeps a process's resident memory within its budget
//	heap.go    tunes the garbage collector of the phx command
package machine

import (
	"os"
	"runtime"
	"sync"
)

// CPUs returns the number of CPUs that the process may use. Go's runtime has
// already weighed the affinity mask, the cgroup's quota and GOMAXPROCS.
func CPUs() int { return cpus() }

// cpus keeps the figure from before [SpareThread].
var cpus = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

// SpareThread lets the process run one goroutine beside so many that compute,
// unless GOMAXPROCS is set. The system gives a thread that wakes its turn at
// once, where Go would have a message wait 10 ms for a handler to be preempted.
func SpareThread(workers int) {
	if workers >= CPUs() && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(CPUs()+1, runtime.GOMAXPROCS(0)))
	}
}

// Zone names what would take this process down together with others: the end of
// its Slurm job, or else the loss of its host.
func Zone() string {
	if job := os.Getenv("SLURM_JOB_ID"); job != "" {
		return "slurm-" + job
	}
	return Name()
}

// Name is the same for the processes of one machine, whatever their users and Slurm jobs.
func Name() string {
	host, _ := os.Hostname() // hosts without a name count as one, which is the safe guess
	return host
}
