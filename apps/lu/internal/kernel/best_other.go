//go:build !amd64 || purego

package kernel

// Best returns the fastest kernel that this processor runs.
func Best() Kernel { return Gonum{} }
