package job

import (
	"sync"
	"sync/atomic"
)

// Budget shares a node's memory among its jobs. It is safe for concurrent use.
//
// The jobs' allowances, for cells and their messages, come first. Copies of
// checkpoints get what is left, and are dropped when an allowance needs it.
type Budget struct {
	total int64

	mu      sync.Mutex
	allowed int64
	used    atomic.Int64 // by allowances and copies; it changes only under mu
}

// NewBudget returns a budget of the given size.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes} }

// Total returns the size of the budget.
func (b *Budget) Total() int64 { return b.total }

// Spare returns the bytes that nothing uses. If it is negative, copies must be dropped.
func (b *Budget) Spare() int64 { return b.total - b.used.Load() }

// AddCopy counts the bytes of a copy, if there is room. A negative count frees them.
func (b *Budget) AddCopy(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 && bytes > b.Spare() {
		return false
	}
	b.used.Add(bytes)
	return true
}

// Allowance is the part of a budget that one job has for its cells and messages.
type Allowance struct {
	Of    *Budget
	bytes int64
}

// Set changes the allowance, unless the other jobs leave too little.
func (a *Allowance) Set(bytes int64) bool {
	if bytes == a.bytes {
		return true
	}
	a.Of.mu.Lock()
	defer a.Of.mu.Unlock()
	if a.Of.allowed-a.bytes+bytes > a.Of.total {
		return false
	}
	a.Of.allowed += bytes - a.bytes
	a.Of.used.Add(bytes - a.bytes)
	a.bytes = bytes
	return true
}

// Capacity returns the most that Set would grant now.
func (a *Allowance) Capacity() int64 {
	a.Of.mu.Lock()
	defer a.Of.mu.Unlock()
	return a.Of.total - a.Of.allowed + a.bytes
}
