package collective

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
func (s *series) fillSlots(parts [][]byte) [][]byte {
	slots := make([][]byte, s.size)
	for d := range slots {
		if to := (s.rank + d) % s.size; d > 0 && len(parts[to]) > maxSlotBytes {
			s.send(nth(s.group, to), &call{Kind: allToAll}, direct, parts[to])
		} else {
			slots[d] = filled(parts[to])
		}
	}
	return slots
}

// exchange goes through the steps. Step counts halves here: a send, then a receive.
func (s *series) exchange(c *call) (done bool, err error) {
	for ; 1<<(c.Step/2) < s.size; c.Step++ {
		bit := 1 << (c.Step / 2)
		if c.Step%2 == 0 {
			var data []byte
			for d := bit; d < s.size; d = (d + 1) | bit {
				data = appendPart(data, c.Slots[d])
			}
			s.send(nth(s.group, (s.rank+bit)%s.size), c, up, data)
			continue
		}
		data, received, err := s.receive(c, source{nth(s.group, s.behind(bit)), up})
		if !received {
			return false, err
		}
		for d := bit; d < s.size; d = (d + 1) | bit {
			c.Slots[d], data = cutPart(data)
		}
	}
	return s.collect(c)
}

// collect waits for the large parts, and then gives the app the result.
func (s *series) collect(c *call) (done bool, err error) {
	size := 0
	for d, slot := range c.Slots {
		if len(slot) == 0 {
			part, received, err := s.receive(c, source{nth(s.group, s.behind(d)), direct})
			if !received {
				return false, err
			}
			c.Slots[d] = filled(part)
		}
		size += len(c.Slots[d])
	}
	data := make([]byte, 0, size+4*s.size)
	for from := range s.size {
		data = appendPart(data, c.Slots[s.behind(from)][1:])
	}
	s.ctx.Give(s.id, s.key.Tag, data)
	return true, nil
}

// behind returns the rank that is d before this one, around the group.
func (s *series) behind(d int) int { return (s.rank - d + s.size) % s.size }
