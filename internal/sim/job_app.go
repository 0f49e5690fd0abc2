package sim

import (
	"encoding/binary"
	"fmt"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	maxCells     = 12
	floodPadding = 6 << 10
)

// The tags of the test app. Its output is the same in every correct run, though
// its cells handle their messages in many orders.
const (
	// tagRound starts some steps of a stencil, each with an output. It is only
	// right once the cell has given all the output of the last round.
	tagRound = iota
	tagHalo  // a neighbour's value for one step; put off until that step
	tagToken // wanders from cell to cell, and adds to their tallies
	tagTally // asks for the tally, which is only right when no token wanders
	tagOutput
	tagFlood // sends a bulky token to a fixed cell, and then itself again
)

// testApp is the shape of one run's job.
type testApp struct {
	rows, cols    int
	rounds, steps int
	cellBytes     int64
	padding       int // of a cell's encoding
	// floods is set if cells flood each other. The plan then has no overhead, so that mailboxes are soon full.
	floods bool
	// rankLike is set if the cells have no Priority, and use what the runtime offers to ranks.
	rankLike bool
}

func (a testApp) cells() vnode.ID { return vnode.ID(a.rows * a.cols) }

func (a testApp) neighbours(id vnode.ID) vnode.Set {
	n := a.cells()
	return vnode.Of((id+1)%n, (id+n-1)%n, (id+vnode.ID(a.cols))%n, (id+n-vnode.ID(a.cols))%n)
}

func (a testApp) cost(stepsDone uint32) cell.Cost {
	return cell.Cost{Bytes: a.cellBytes, Work: float64(a.rounds*a.steps) - float64(stepsDone)}
}

// counters number the messages of each pair. The last is the driver's.
type counters [maxCells + 1]uint32

func slot(id vnode.ID) int { return int(min(id, maxCells)) }

// payload is the contents of every message.
type payload struct {
	Value uint64
	Step  uint32 // or the hops that a token has left
	Sent  counters
}

func (c *counters) stamp(to vnode.Set, n payload) []byte {
	for id := range to.All() {
		c[slot(id)]++
	}
	data := binary.LittleEndian.AppendUint64(make([]byte, 0, 64), n.Value)
	data = binary.LittleEndian.AppendUint32(data, n.Step)
	for _, count := range c {
		data = binary.LittleEndian.AppendUint32(data, count)
	}
	return data
}

func readPayload(data []byte) payload {
	n := payload{Value: binary.LittleEndian.Uint64(data), Step: binary.LittleEndian.Uint32(data[8:])}
	for i := range n.Sent {
		n.Sent[i] = binary.LittleEndian.Uint32(data[12+4*i:])
	}
	return n
}

func mix(a, b uint64) uint64 {
	x := (a ^ b<<1) * 0x9e3779b97f4a7c15
	return x ^ x>>29 + 1
}

// testCell keeps its checks in its own state, so they follow it through moves and
// recoveries.
type testCell struct {
	app testApp
	id  vnode.ID
	cellState
}

type cellState struct {
	Sent, Got    counters
	Value, Tally uint64
	Step, Until  uint32
	// These are for even and odd steps, since without a Priority a halo may come a step early.
	Halos [2]uint64
	Heard [2]uint32
}

func (c *testCell) Handle(ctx cell.Context, msg cell.Message) error {
	n, from := readPayload(msg.Data), slot(msg.From)
	if c.Got[from]++; n.Sent[c.id] != c.Got[from] {
		return fmt.Errorf("cell %d gets message %d of sender %d in place of %d", c.id, n.Sent[c.id], from, c.Got[from])
	}
	send := func(to vnode.ID, tag int, n payload) { ctx.Send(to, tag, c.Sent.stamp(vnode.Of(to), n)) }
	neighbours := c.app.neighbours(c.id)
	switch msg.Tag {
	case tagToken:
		if c.Tally += n.Value; n.Step > 0 {
			next := mix(n.Value, uint64(c.id))
			send(vnode.ID(next>>8)%c.app.cells(), tagToken, payload{Value: next, Step: n.Step - 1})
		}
		return nil
	case tagFlood:
		to := (c.id + vnode.ID(n.Value%3)) % c.app.cells() // so a flood of all cells has cycles
		ctx.Send(to, tagToken, append(c.Sent.stamp(vnode.Of(to), payload{Value: n.Value, Step: n.Step % 2}), make([]byte, floodPadding)...))
		if n.Step > 0 {
			send(c.id, tagFlood, payload{Value: n.Value, Step: n.Step - 1})
		}
		return nil
	case tagTally:
		c.output(ctx, c.Tally)
		return nil
	case tagRound:
		if c.Step < c.Until {
			return fmt.Errorf("cell %d gets input before the output that it followed", c.id)
		}
		c.Value, c.Until = mix(c.Value+uint64(c.id), n.Value), c.Until+uint32(c.app.steps)
		c.sendHalo(ctx)
	case tagHalo:
		if !c.app.rankLike && c.Priority(msg) == cell.Later {
			return fmt.Errorf("cell %d gets a message that it has put off", c.id)
		}
		c.Halos[n.Step%2] += mix(n.Value, uint64(from))
		c.Heard[n.Step%2]++
	}
	for i := c.Step % 2; c.Step < c.Until && uint64(c.Heard[i]) == neighbours.Len(); i = c.Step % 2 {
		c.Value, c.Halos[i], c.Heard[i] = mix(c.Value, c.Halos[i]), 0, 0
		c.Step++
		c.output(ctx, c.Value)
		c.sendHalo(ctx)
	}
	return nil
}

func (c *testCell) sendHalo(ctx cell.Context) {
	if neighbours := c.app.neighbours(c.id); c.Step < c.Until {
		ctx.Multicast(neighbours, tagHalo, c.Sent.stamp(neighbours, payload{Value: c.Value, Step: c.Step}))
	}
}

// output leaves the other counters out, as they differ from run to run.
func (c *testCell) output(ctx cell.Context, value uint64) {
	own := counters{maxCells: c.Sent[maxCells]}
	ctx.Send(cell.Driver, tagOutput, own.stamp(vnode.Of(cell.Driver), payload{Value: value}))
	c.Sent[maxCells]++
}

func (c *testCell) Priority(msg cell.Message) int {
	if msg.Tag == tagHalo && (c.Step == c.Until || readPayload(msg.Data).Step != c.Step) {
		return cell.Later
	}
	if msg.Tag == tagFlood { // before its tokens, so that they pile up
		return -1
	}
	return msg.Tag % 2
}

func (c *testCell) Cost() cell.Cost { return c.app.cost(c.Step) }

func (c *testCell) AppendBinary(b []byte) ([]byte, error) {
	b, err := binary.Append(b, binary.LittleEndian, &c.cellState)
	return append(b, make([]byte, c.app.padding)...), err
}

func (c *testCell) UnmarshalBinary(data []byte) error {
	_, err := binary.Decode(data, binary.LittleEndian, &c.cellState)
	return err
}
