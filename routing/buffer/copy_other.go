//go:build !amd64 || race

package buffer

// Copy is copy for slices that do not overlap.
func Copy(dst, src []byte) int { return copy(dst, src) }

// Prefetch does nothing here.
func Prefetch(*byte) {}
