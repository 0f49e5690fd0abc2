//go:build linux

package rig

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Confine keeps the calling goroutine on its thread, and that thread on the first
// two CPUs that it may run on. The processes that it starts inherit them.
func Confine() (cpus [2]int, err error) {
	runtime.LockOSThread()
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cpus, err
	}
	if allowed.Count() < 2 {
		return cpus, errors.New("the benchmark needs two CPUs")
	}
	for cpu, found := 0, 0; found < len(cpus); cpu++ {
		if allowed.IsSet(cpu) {
			cpus[found] = cpu
			found++
		}
	}
	return cpus, Pin(cpus[:]...)
}

// Pin confines this thread, and the processes that it starts from now on. The
// goroutine must be locked to its thread.
func Pin(cpus ...int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("pin to CPUs %v: %w", cpus, err)
	}
	return nil
}
