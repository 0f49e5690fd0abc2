package cellexec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// localCell is a cell on this node, with all that moves with it. Its methods are
// the only callers of the app's cell, and turn its panics into errors. A node may have a
// million, so the fields are laid out without padding.
type localCell struct {
	id vnode.ID
	// cell is nil until it is loaded. While inTask is set, it and sent belong to a task.
	cell cell.Cell
	sent sequences

	cost  keptCost
	tasks uint64
	// queues is its mailbox, by sender. Where a queue is nil, the slot has the next number.
	queues table[*senderQueue]
	runState
	pressure *pressure // nil until it has had a part in back pressure
	// colour is the last cut that it has passed. mustSave holds it until it passes the next.
	colour   uint32
	mustSave bool

	inTask, moving bool
	costChanged    bool // since the last report
}

// keptCost is a [cell.Cost] but for its load, which few jobs have; see [scheduler.loads].
type keptCost struct {
	Bytes int64
	Work  float64
}

func keep(c cell.Cost) keptCost { return keptCost{c.Bytes, c.Work} }

func (c keptCost) public() cell.Cost { return cell.Cost{Bytes: c.Bytes, Work: c.Work} }

func newLocalCell(id vnode.ID) *localCell {
	c := &localCell{id: id}
	c.item = c
	return c
}

// loaded follows the task that has made the app's cell.
func (c *localCell) loaded() {
	if prioritizer, ok := c.cell.(cell.Prioritizer); ok {
		c.ranking = &ranking{Prioritizer: prioritizer}
	}
	c.forgetRanks()
}

// mailbox returns the messages that wait, in no order.
func (c *localCell) mailbox() (messages []message) {
	for m := range c.mail {
		messages = append(messages, m)
	}
	return messages
}

// mail yields the messages that wait, and whether each is in order.
func (c *localCell) mail(yield func(m message, inOrder bool) bool) {
	for _, from := range c.queues.slots {
		if from.value == nil {
			continue
		}
		for m, inOrder := range from.value.all {
			if !yield(m, inOrder) {
				return
			}
		}
	}
}

// reportCost includes the cell's tables. The driver adds cellOverhead.
func (s *scheduler) reportCost(c *localCell) cellCost {
	return cellCost{ID: c.id, Tasks: c.tasks, Bytes: c.bytes() - cellOverhead, Work: c.cost.Work, Load: s.loads[c.id]}
}

// guard, when deferred, turns a panic into an error, and names the cell in any error.
// Only the text is kept, or an app's own [cell.ErrMemory] would pass for the node's.
func (c *localCell) guard(err *error) {
	if p := recover(); p != nil {
		*err = job.PanicError(p)
	}
	if *err != nil {
		*err = fmt.Errorf("cell %d: %s", c.id, (*err).Error())
	}
}

// handle runs the handler, and returns the cell's cost after it.
func (c *localCell) handle(ctx *turn, msg cell.Message) (cost cell.Cost, err error) {
	defer c.guard(&err)
	if err := c.cell.Handle(ctx, msg); err != nil {
		return cost, err
	}
	if coster, ok := c.cell.(cell.Coster); ok {
		return clamp(coster.Cost()), ctx.refused
	}
	return c.cost.public(), ctx.refused
}

// priorities appends the priority of each queue's first message.
func (c *localCell) priorities(queues []*senderQueue, ranks []int) (_ []int, err error) {
	defer c.guard(&err)
	for _, q := range queues {
		ranks = append(ranks, c.ranking.Priority(q.first.public()))
	}
	return ranks, nil
}

// appendWait appends what the cell says that it waits for, unless it is in a task.
func (c *localCell) appendWait(waits []inspect.Wait) []inspect.Wait {
	if c.inTask {
		return waits
	}
	var wait cell.Wait
	if waiter, ok := c.cell.(cell.Waiter); !ok || job.Protect(func() error { wait = waiter.Waiting(); return nil }) != nil || wait.Text == "" {
		return waits
	}
	view := inspect.Wait{Cell: uint64(c.id), Text: wait.Text}
	for _, id := range wait.For {
		view.For = append(view.For, uint64(id))
	}
	return append(waits, view)
}

func (c *localCell) close() (err error) {
	defer c.guard(&err)
	if closer, ok := c.cell.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// create makes the cell in its first state, and returns its first cost.
func (c *localCell) create(l *layout) (cost cell.Cost, err error) {
	defer c.guard(&err)
	c.cell = l.New(c.id)
	return clamp(l.Cost(c.id)), nil
}

// decode makes the cell from its encoding.
func (c *localCell) decode(l *layout, state []byte) (err error) {
	defer c.guard(&err)
	c.cell = l.New(c.id)
	if err := c.cell.UnmarshalBinary(state); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	return nil
}

// lengthUnknown stands in for the length of a cell's encoding until that is made.
// It is a word that an encoding is unlikely to have in the same place.
const lengthUnknown = 0x9e3779b97f4a7c15

// appendState appends the cell's own encoding, behind its length.
func (c *localCell) appendState(b []byte) (_ []byte, err error) {
	defer c.guard(&err)
	start := len(b) + 8
	switch b, err = c.cell.AppendBinary(binary.LittleEndian.AppendUint64(b, lengthUnknown)); {
	case err != nil:
		return nil, fmt.Errorf("encode: %w", err)
	case len(b) < start || binary.LittleEndian.Uint64(b[start-8:]) != lengthUnknown:
		return nil, errors.New("AppendBinary must append to the slice that it is given")
	case len(b) > delivery.MaxMessage:
		return nil, fmt.Errorf("its encoding takes %d bytes, and the limit is %d", len(b), delivery.MaxMessage)
	}
	binary.LittleEndian.PutUint64(b[start-8:], uint64(len(b)-start))
	return b, nil
}
