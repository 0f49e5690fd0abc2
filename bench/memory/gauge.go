//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/cond"
)

// peak is the most that a host has had resident, with its children.
type peak struct {
	bytes    float64
	own      float64 // the most in the host's own process
	children int     // the most that it has had at once
}

// whenIdle returns what the same processes take in the idle run.
func (p peak) whenIdle(idle peak) float64 {
	return idle.own + (idle.bytes-idle.own)*float64(p.children)/float64(idle.children)
}

// watch follows a host until the function that it returns is called. It adds up the
// peaks that the kernel keeps for the live processes, so it misses no short one.
func watch(ctx context.Context, host *rig.Process) (stop func() peak) {
	var most peak
	end := cond.Go(ctx, func(ctx context.Context) {
		for cond.Sleep(ctx, 10*time.Millisecond) == nil {
			own, children := rig.Memory(host.Process, "VmHWM"), descendants(host.Pid)
			sum := own
			for _, pid := range children {
				sum += rig.Memory(&os.Process{Pid: pid}, "VmHWM")
			}
			most = peak{max(most.bytes, sum), max(most.own, own), max(most.children, len(children))}
		}
	})
	return func() peak {
		end()
		return most
	}
}

func descendants(pid int) (pids []int) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
	for _, path := range threads {
		text, _ := os.ReadFile(path) // a thread that has ended has no children
		for field := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(field); err == nil && !sharesMemory(pid, child) {
				pids = append(append(pids, child), descendants(child)...)
			}
		}
	}
	return pids
}

// sharesMemory reports whether a child has yet to load its own program. Until then it
// shows the memory of its parent.
func sharesMemory(parent, child int) bool {
	commandOf := func(pid int) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(text)
	}
	return commandOf(parent) == commandOf(child)
}
