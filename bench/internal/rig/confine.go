//go:build linux

package rig

import "runtime"

// Confine keeps the calling goroutine on its thread, and that thread on two CPUs.
// The processes that it starts inherit them.
func Confine() (cpus [2]int, err error) {
	runtime.LockOSThread()
	if cpus, err = TwoCPUs(); err != nil {
		return cpus, err
	}
	return cpus, Pin(cpus[:]...)
}
