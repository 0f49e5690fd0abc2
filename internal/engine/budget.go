package engine

import (
	"sync"

	"github.com/dustin/go-humanize"
)

// budget shares a node's memory among its jobs.
type budget struct {
	total int64

	mu    sync.Mutex
	taken int64
}

// allowance is one job's part of a budget.
type allowance struct {
	of    *budget
	bytes int64 // guarded by the budget's lock
}

// set changes the allowance, unless the other jobs leave too little.
func (a *allowance) set(bytes int64) bool {
	b := a.of
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.taken-a.bytes+bytes > b.total {
		return false
	}
	b.taken += bytes - a.bytes
	a.bytes = bytes
	return true
}

// capacity returns the most that set would grant now.
func (a *allowance) capacity() int64 {
	b := a.of
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total - b.taken + a.bytes
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
