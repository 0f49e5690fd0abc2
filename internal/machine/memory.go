package machine

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"
)

const (
	// assumedMemory stands in where the system does not tell its size.
	assumedMemory = 4 << 30
	// leastMemory is the budget under a limit that leaves nothing. Zero would mean the default.
	leastMemory = 1 << 20
)

// limit is a bound on the process's memory.
type limit struct {
	bytes int64
	// group is the same for the nodes that are under this limit together. It is empty if they do not divide it.
	group string
	// nodes is how many are known to be in the group even before they start.
	nodes int
}

// Memory returns the bytes that jobs may take by default: most of the lowest of the limits
// that the machine, the cgroups, Slurm and ulimit set. [Share] divides it further.
func Memory() int64 { return budget(limits(), nil) }

func limits() []limit {
	total := int64(min(memory.TotalMemory(), math.MaxInt64))
	if total == 0 {
		total = assumedMemory
	}
	all := append([]limit{{bytes: total}}, processLimits()...)
	for _, l := range append(cgroupLimits(os.DirFS("/")), slurmLimits(os.Getenv, total)...) {
		if l.bytes <= total {
			all = append(all, l)
		}
	}
	return all
}

// budget returns a node's default, beside the other nodes in the limits' groups. Those
// that have fixed budgets get them, and the rest divide what is left.
func budget(limits []limit, others []claim) int64 {
	least := int64(math.MaxInt64)
	for _, l := range limits {
		// A fifth is for the system, the idle processes and messages on their way.
		bytes, nodes := l.bytes/5*4, 1
		for _, c := range others {
			if c.group == l.group && c.fixed == 0 {
				nodes++
			} else if c.group == l.group {
				bytes -= min(c.fixed, bytes)
			}
		}
		least = min(least, bytes/int64(nodes), l.bytes/5*4/int64(max(l.nodes, 1)))
	}
	return max(least, leastMemory)
}

// slurmLimits returns the memory that a Slurm job has on this machine, whether or not a
// cgroup enforces it. A job that has not asked for any has the machine's total.
func slurmLimits(env func(string) string, total int64) []limit {
	job := env("SLURM_JOB_ID")
	if job == "" {
		return nil
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(env(name), 10, 32) // 0 if it is not set, as for --mem=0
		return max(n, 0)
	}
	mib := number("SLURM_MEM_PER_NODE")
	if mib == 0 {
		mib = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
	}
	if mib > 0 && mib <= total>>20 {
		total = mib << 20
	}
	return []limit{{total, "slurm-" + job, tasksOn(env("SLURM_STEP_TASKS_PER_NODE"), int(number("SLURM_NODEID")))}}
}

// tasksOn returns one machine's count from a list such as "2(x3),1", or 0 if it has none.
func tasksOn(list string, machine int) int {
	for item := range strings.SplitSeq(list, ",") {
		count, times, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(x")
		repeats, _ := strconv.Atoi(times)
		if machine -= max(repeats, 1); machine < 0 {
			tasks, _ := strconv.Atoi(count)
			return tasks
		}
	}
	return 0
}
