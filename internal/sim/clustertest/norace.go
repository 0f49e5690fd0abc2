//go:build !race

package clustertest

func guardTimers() (done func()) { return func() {} }
