package job

import (
	"sync"
	"sync/atomic"
)

// claimSteps is into how many steps a budget is divided. The arbiter is told only of a
// change of a whole step, so that a message seldom costs a claim.
const claimSteps = 256

// Budget is one process's account of its host's memory. It is safe for concurrent use.
//
// The jobs' allowances, for cells and their messages, come first. Copies of
// checkpoints get what is left, and are dropped when an allowance needs it.
//
// The host's arbiter decides on each reservation. All else goes by what it has last said
// of the other processes, and it is told afterwards.
type Budget struct {
	total int64
	tell  func(MemoryClaim) // nil if the process has the memory to itself

	mu         sync.Mutex
	held, told MemoryClaim
	heard      MemoryGrant
	// These change only under mu.
	spare, withheld atomic.Int64
}

// MemoryClaim tells the arbiter what a process holds.
type MemoryClaim struct {
	// Allowed is the sum of the allowances. Asked is the part of it that the arbiter has yet to grant.
	Allowed, Asked, Copies int64
	// Reservation is the number of the latest reservation.
	Reservation uint64
}

// MemoryGrant tells a process what the host's memory is used for.
type MemoryGrant struct {
	// Allowed and Copies are those of the other processes.
	Allowed, Copies int64
	// Withheld is the part of the host's budget that other nodes on its machine have.
	Withheld int64
	// Sharers counts the other processes that hold any memory.
	Sharers int
	// Reservation is that of the claim which this answers. Fits is set if it gets what it has asked for.
	Reservation uint64
	Fits        bool
}

// NewBudget returns the budget of a process that has so many bytes to itself.
func NewBudget(bytes int64) *Budget { return NewSharedBudget(bytes, nil) }

// NewSharedBudget returns a budget that sends its claims to an arbiter. tell must not
// block or call the budget. The answers go to [Budget.Receive].
func NewSharedBudget(bytes int64, tell func(MemoryClaim)) *Budget {
	b := &Budget{total: bytes, tell: tell}
	b.spare.Store(bytes)
	return b
}

// Total returns the size of the host's budget.
func (b *Budget) Total() int64 { return b.total - b.withheld.Load() }

// Spare returns the bytes that no process uses. If it is negative, copies must be dropped.
func (b *Budget) Spare() int64 { return b.spare.Load() }

// Used returns the bytes that this process uses.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held.Allowed + b.held.Copies
}

// Grant returns the memory that this process may take up, garbage included: what it uses,
// and an even part of what is spare. The grants of the processes that use any add up to the total.
func (b *Budget) Grant() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held.Allowed + b.held.Copies + max(b.Spare(), 0)/int64(1+max(b.heard.Sharers, 0))
}

// Receive takes the arbiter's news.
func (b *Budget) Receive(g MemoryGrant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heard = g
	b.withheld.Store(g.Withheld)
	b.changed()
}

// changed follows every change.
func (b *Budget) changed() {
	held, told := b.held, b.told
	b.spare.Store(b.Total() - held.Allowed - held.Copies - b.heard.Allowed - b.heard.Copies)
	differs := func(x, y int64) bool { return max(x-y, y-x) > b.total/claimSteps || (x == 0) != (y == 0) }
	if b.tell != nil && (differs(held.Allowed, told.Allowed) || differs(held.Copies, told.Copies) ||
		held.Asked != told.Asked || held.Reservation != told.Reservation) {
		b.told = held
		b.tell(held)
	}
}

// AddCopy counts the bytes of a copy, if there is room. A negative count frees them.
func (b *Budget) AddCopy(bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 && bytes > b.Spare() {
		return false
	}
	b.held.Copies += bytes
	b.changed()
	return true
}

// Allowance is the part of a budget that one job has for its cells and messages.
type Allowance struct {
	Of    *Budget
	bytes int64
	// asked is what a reservation that is under way would add.
	asked       int64
	reservation uint64
}

// Set changes the allowance, unless the other jobs leave too little.
func (a *Allowance) Set(bytes int64) bool {
	if bytes == a.bytes {
		return true
	}
	a.Of.mu.Lock()
	defer a.Of.mu.Unlock()
	if bytes > a.capacity() {
		return false
	}
	a.change(bytes, a.asked)
	return true
}

// Reserve is Set for memory that is not in use yet, and that another process may be asking
// for too. Call it again until it is decided. With force, it does not wait for the arbiter.
func (a *Allowance) Reserve(bytes int64, force bool) (granted, decided bool) {
	b := a.Of
	b.mu.Lock()
	defer b.mu.Unlock()
	answered := a.asked > 0 && b.heard.Reservation >= a.reservation
	switch {
	case bytes > a.capacity() || answered && !b.heard.Fits:
		a.change(a.bytes, 0)
		return false, true
	case bytes <= a.bytes || answered || force || b.tell == nil:
		a.change(bytes, 0)
		return true, true
	case a.asked == 0:
		b.held.Reservation++
		a.reservation = b.held.Reservation
		a.change(a.bytes, bytes-a.bytes)
	}
	return false, false
}

// Release gives all of the allowance back, and withdraws any reservation.
func (a *Allowance) Release() {
	a.Of.mu.Lock()
	defer a.Of.mu.Unlock()
	a.change(0, 0)
}

func (a *Allowance) change(bytes, asked int64) {
	a.Of.held.Allowed += bytes + asked - a.bytes - a.asked
	a.Of.held.Asked += asked - a.asked
	a.bytes, a.asked = bytes, asked
	a.Of.changed()
}

// Capacity returns the most that Set would grant now.
func (a *Allowance) Capacity() int64 {
	a.Of.mu.Lock()
	defer a.Of.mu.Unlock()
	return a.capacity()
}

func (a *Allowance) capacity() int64 {
	return a.bytes + max(a.Of.Total()-a.Of.heard.Allowed-a.Of.held.Allowed+a.asked, 0)
}
