//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// native returns the kernels in assembly that this processor runs, the fastest first.
func native() []*tiled {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	avx2 := &tiled{kindAVX2, []multiplier{{8, multiplyAVX2}}, solveAVX2, eliminateAVX2, copyLeafAVX2}
	if !cpu.X86.HasAVX512F {
		return []*tiled{avx2}
	}
	// Wider vectors would gain the other routines nothing: they wait for their own
	// results, the divider or the memory.
	wide := []multiplier{{32, multiplyAVX512x32}, {24, multiplyAVX512x24}, {16, multiplyAVX512x16}, {8, multiplyAVX512x8}}
	return []*tiled{{kindAVX512, wide, solveAVX2, eliminateAVX2, copyLeafAVX2}, avx2}
}
