//go:build !linux

package offheap

func preferHugePages([]byte) {}

func discard([]byte) {}
