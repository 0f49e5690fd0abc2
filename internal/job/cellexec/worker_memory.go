package cellexec

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/vnode/cell"
)

// What a worker counts against its node's budget, beside the bytes that the app states.
// A test holds these figures to the heap.
const (
	// cellOverhead is a [localCell], its places in the scheduler, the wrapper of
	// [cell.Auto], and tables of up to smallTables bytes.
	cellOverhead = 304
	smallTables  = 56
	// queueOverhead is a [senderQueue], and its places in the tables of its cell.
	queueOverhead = 120
	// taskOverhead is a background task with its closures, and a cell that waits for it.
	taskOverhead = 1 << 10
)

// bytes returns all the memory that the cell takes, but for its messages.
func (c *localCell) bytes() int64 { return c.cost.Bytes + cellOverhead + int64(c.tableBytes) }

// measureTables returns what the cell's tables take beyond smallTables. The cell must be in no task.
func (c *localCell) measureTables() uint32 {
	const pointerBytes = 8
	return uint32(max(c.sent.bytes()+c.queues.bytes()+pointerBytes*cap(c.ranked)-smallTables, 0))
}

// mailBytes returns the memory of the mailboxes.
func (s *scheduler) mailBytes() int64 { return s.messageBytes + s.queueCount*queueOverhead }

// reservation is what a worker has set aside at the driver's order.
type reservation struct {
	// beside is the part of it that is not for cells and messages.
	beside int64
	// maxTurns is how many handlers have their [cell.Plan.Scratch], and extra is the
	// scratch of all but the first. The driver does not plan with that.
	maxTurns int
	extra    int64
}

// arbiterWait bounds the wait for the host's answer to a reservation, as its process may be stopped.
const arbiterWait = 4 * time.Second

// reserve returns the function that has the host set memory aside. The report tells
// whether there was enough.
func (s *session) reserve(o order) func() (bool, error) {
	giveUp := s.env.Now().Add(arbiterWait)
	return func() (bool, error) {
		granted, decided := s.memory.Reserve(max(o.Bytes, s.cellBytes+s.mailBytes()+o.Beside)+s.extra, s.env.Passed(giveUp))
		if granted {
			s.Reserved, s.beside = o.Bytes, o.Beside
			s.addScratch()
		}
		return decided, nil
	}
}

// addScratch lets more handlers run at once, as far as there is memory for them.
func (s *session) addScratch() {
	scratch := s.layout.Scratch
	if scratch == 0 {
		s.maxTurns = s.cfg.Workers
	}
	if s.maxTurns == s.cfg.Workers || s.Reserved == 0 {
		return
	}
	// Further handlers get up to half of the rest, and leave the other half to messages.
	more := min((s.memory.Capacity()-s.needed())/2/scratch, int64(s.cfg.Workers-s.maxTurns))
	if more > 0 && s.memory.Set(s.needed()+more*scratch) {
		s.maxTurns, s.extra = s.maxTurns+int(more), s.extra+more*scratch
	}
}

func (s *session) needed() int64 {
	return max(s.cellBytes+s.mailBytes()+s.beside, s.Reserved) + s.extra
}

// account follows every change in the cells or their mailboxes. It reports false if the
// job has run out of memory.
func (s *session) account() bool {
	if !s.memory.Set(s.needed()) {
		s.fail(s.outOfMemory())
		return false
	}
	s.yieldMemory()
	s.trackCores()
	s.report()
	return true
}

func (s *session) outOfMemory() error {
	return fmt.Errorf("%w: its cells take %s and their unhandled messages %s, and it has %s for the job (see --memory)",
		cell.ErrMemory, size(s.cellBytes), size(s.mailBytes()), size(s.memory.Capacity()-s.beside-s.extra))
}

// Bytes that are on their way are not counted, and should be about 1/passingDivisor of a budget.
const passingDivisor = 32

// inPassing scales down a bound on such bytes for a small budget, to no less than an eighth.
func inPassing(bytes, budget int64) int64 {
	const ample = passingDivisor * highWater
	return max(bytes*min(max(budget, ample/8), ample)/ample, 1)
}
