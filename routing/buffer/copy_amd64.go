//go:build !race

package buffer

import "golang.org/x/sys/cpu"

// Outside these sizes, the runtime's ways are better.
const minString, maxString = 4 << 10, 4 << 20

// Copy is copy for slices that do not overlap, and that another core may have in its
// cache. A string instruction overwrites whole cache lines without fetching them
// first, which doubles the speed; the runtime uses it only on Intel's processors.
func Copy(dst, src []byte) int {
	n := min(len(dst), len(src))
	if n < minString || n > maxString || !cpu.X86.HasERMS {
		return copy(dst, src)
	}
	moveString(&dst[0], &src[0], n)
	return n
}

//go:noescape
func moveString(dst, src *byte, n int)

// Prefetch starts to take two cache lines from other cores, so that a write to them need not wait.
//
//go:noescape
func Prefetch(b *byte)
