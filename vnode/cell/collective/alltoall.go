package collective

import "github.com/phx-grid/phx/vnode/cell"

// An all-to-all is Bruck's: slot d holds the part that has d ranks to go in all, and
// in step k each member passes the slots with bit k on by 2^k ranks. So each sender's
// parts spread along a binomial tree of its own.
//
// That moves a part several times. A large one goes directly, and leaves its slot
// empty. Any other slot has one byte ahead of its part.

// maxSlotBytes is where a part's detours come to cost more than a message.
const maxSlotBytes = 1 << 10

func filled(part []byte) []byte { return append([]byte{0}, part...) }

// fillSlots sends the large parts, and returns the slots.
func (t tree) fillSlots(parts [][]byte) [][]byte {
	slots := make([][]byte, t.size)
	for d := range slots {
		if to := (t.rank + d) % t.size; d > 0 && len(parts[to]) > maxSlotBytes {
			cell.Give(t.ctx, nth(t.group, to), tagProtocol, t.packet(&call{Kind: allToAll}, direct, parts[to]))
		} else {
			slots[d] = filled(parts[to])
		}
	}
	return slots
}

// exchange goes through the steps. Step counts halves here: a send, then a receive.
func (t tree) exchange(c *call) (done bool, err error) {
	for ; 1<<(c.Step/2) < t.size; c.Step++ {
		bit := 1 << (c.Step / 2)
		if c.Step%2 == 0 {
			var data []byte
			for d := bit; d < t.size; d = (d + 1) | bit {
				data = appendPart(data, c.Slots[d])
			}
			cell.Give(t.ctx, nth(t.group, (t.rank+bit)%t.size), tagProtocol, t.packet(c, up, data))
			continue
		}
		data, received, err := t.receive(c, t.behind(bit), up)
		if !received {
			return false, err
		}
		for d := bit; d < t.size; d = (d + 1) | bit {
			c.Slots[d], data = cutPart(data)
		}
	}
	return t.collect(c)
}

// collect waits for the large parts, and then gives the app the result.
func (t tree) collect(c *call) (done bool, err error) {
	size := 0
	for d, slot := range c.Slots {
		if len(slot) == 0 {
			part, received, err := t.receive(c, t.behind(d), direct)
			if !received {
				return false, err
			}
			c.Slots[d] = filled(part)
		}
		size += len(c.Slots[d])
	}
	data := make([]byte, 0, size+4*t.size)
	for from := range t.size {
		data = appendPart(data, c.Slots[t.behind(from)][1:])
	}
	cell.Give(t.ctx, t.id, t.key.Tag, data)
	return true, nil
}

// behind returns the rank that is d before this one, around the group.
func (t tree) behind(d int) int { return (t.rank - d + t.size) % t.size }
