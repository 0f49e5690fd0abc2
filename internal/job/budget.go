package job

import (
	"sync"

	"github.com/dustin/go-humanize"
)

// Budget shares a node's memory among its jobs. It is safe for concurrent use.
//
// Cells and their messages come first. Copies of checkpoints get what those
// leave, and are dropped when they want it back.
type Budget struct {
	total int64

	mu            sync.Mutex
	taken, copies int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes} }

// Spare returns the bytes that nothing uses. Below zero, copies must go.
func (b *Budget) Spare() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total - b.taken - b.copies
}

// Used returns the bytes of all cells, messages and copies.
func (b *Budget) Used() int64 { return b.total - b.Spare() }

// addCopy counts bytes of a copy if there is room, or with a minus frees them.
func (b *Budget) addCopy(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 && b.taken+b.copies+bytes > b.total {
		return false
	}
	b.copies += bytes
	return true
}

// allowance is the part of a budget that one job has for its cells and messages.
type allowance struct {
	of    *Budget
	bytes int64
}

// set changes the allowance, unless the other jobs leave too little.
func (a *allowance) set(bytes int64) bool {
	if bytes == a.bytes {
		return true
	}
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
