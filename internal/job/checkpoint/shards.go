package checkpoint

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/job"
)

// Shard is one worker's part of a checkpoint, in memory: the records of its
// cells, and the messages that were on their way to them.
type Shard struct {
	job.ShardInfo
	Cells, Messages [][]byte
	retained        int
}

// Retain keeps the shard's memory counted until one more call of [Shards.Free].
func (sh *Shard) Retain() { sh.retained++ }

// NewShard returns an empty shard.
func NewShard(id job.ShardID) *Shard { return &Shard{ShardInfo: job.ShardInfo{ShardID: id}} }

// Shards is the shards in one worker's memory. They count against the node's budget.
type Shards struct {
	Budget   *job.Budget
	Complete []*Shard
}

// Grow counts one more piece of an incomplete shard against the budget. If there is
// no room, it frees the shard and reports false.
func (s *Shards) Grow(sh *Shard, piece []byte) bool {
	bytes := int64(cap(piece)) + job.MessageOverhead
	if !s.Budget.AddCopy(bytes) {
		s.Free(sh)
		return false
	}
	sh.Bytes += bytes
	return true
}

// Free gives a shard's memory back to the budget, unless it is retained.
func (s *Shards) Free(sh *Shard) {
	if sh.retained--; sh.retained < 0 {
		s.Budget.AddCopy(-sh.Bytes)
	}
}

// Keep adds a shard that is now complete, in place of any earlier copy.
func (s *Shards) Keep(sh *Shard) {
	s.drop(func(other *Shard) bool { return other.ShardID == sh.ShardID })
	s.Complete = append(s.Complete, sh)
}

// KeepOnly drops the shards of all checkpoints but one. With 0 it drops them all.
func (s *Shards) KeepOnly(checkpoint uint64) {
	s.drop(func(sh *Shard) bool { return sh.Checkpoint != checkpoint })
}

func (s *Shards) drop(match func(*Shard) bool) {
	s.Complete = slices.DeleteFunc(s.Complete, func(sh *Shard) bool {
		if match(sh) {
			s.Free(sh)
		}
		return match(sh)
	})
}

// Destination is where a checkpoint goes.
type Destination struct {
	// Savers are the members that have cells. Each saves one shard.
	Savers []*job.Member
	// With Memory, each saver keeps its shard, and so does its buddy if it has one.
	Memory, Disk bool
	Buddies      map[*job.Member]*job.Member
	// Volume is the most bytes that pass through one node.
	Volume int64
}

// InMemory finds room in the workers' memory for shards of the given sizes, by member
// index. It reports whether they would all survive a crash there.
func InMemory(ms *job.Members, bytes []int64) (to Destination, safe bool) {
	to = Destination{Savers: ms.Where((*job.Member).HasCells), Buddies: map[*job.Member]*job.Member{}, Volume: slices.Max(bytes)}
	picker := newPicker(ms)
	for _, m := range to.Savers {
		if picker.room[m] -= bytes[m.Index]; picker.room[m] < 0 {
			return to, false
		}
	}
	to.Memory, safe = true, true
	for _, m := range to.Savers {
		to.Buddies[m] = picker.pick(bytes[m.Index], []*job.Member{m})
		safe = safe && (to.Buddies[m] != nil || Safe(ms, []*job.Member{m}))
	}
	return to, safe
}

// Holders returns the members that have a shard.
func Holders(ms *job.Members, id job.ShardID) []*job.Member {
	return ms.Where(func(m *job.Member) bool { return m.Holds(id) })
}

// Source returns a holder that is to send a checkpoint's ith shard. It prefers one that
// stays, since a leaver is short of time.
func Source(ms *job.Members, id job.ShardID, i int) *job.Member {
	holders := Holders(ms, id)
	if staying := slices.DeleteFunc(slices.Clone(holders), func(m *job.Member) bool { return !m.Staying() }); len(staying) > 0 {
		holders = staying
	}
	return holders[i%len(holders)]
}

// SizeAt returns the bytes of a shard that the member holds.
func SizeAt(m *job.Member, id job.ShardID) int64 {
	return m.Shards[slices.IndexFunc(m.Shards, func(s job.ShardInfo) bool { return s.ShardID == id })].Bytes
}

// Complete reports whether a checkpoint has shards, and the workers have them all.
func Complete(ms *job.Members, shards []job.ShardID) bool {
	return len(shards) > 0 && !slices.ContainsFunc(shards, func(id job.ShardID) bool {
		return !ms.Any(func(m *job.Member) bool { return m.Holds(id) })
	})
}

// Safe reports whether a shard with these holders survives any one crash that the
// job itself survives. A single copy is enough on the driver's node.
func Safe(ms *job.Members, holders []*job.Member) bool {
	staying := slices.DeleteFunc(slices.Clone(holders), func(m *job.Member) bool { return !m.Staying() })
	return len(staying) > 1 || len(staying) == 1 && staying[0].ID == ms.Driver
}

// Copy is a shard that one member is to send to another.
type Copy struct {
	Shard    job.ShardID
	From, To *job.Member
}

// Repair returns the copies that would make every shard of a complete checkpoint
// safe again. It reports false if the members lack the room.
func Repair(ms *job.Members, shards []job.ShardID) (copies []Copy, ok bool) {
	picker := newPicker(ms)
	for _, id := range shards {
		holders, from := Holders(ms, id), Source(ms, id, 0)
		bytes := SizeAt(from, id)
		for !Safe(ms, holders) {
			to := picker.pick(bytes, holders)
			if to == nil {
				return nil, false
			}
			holders, copies = append(holders, to), append(copies, Copy{id, from, to})
		}
	}
	return copies, true
}

// picker spreads copies of shards over the members that stay.
type picker struct {
	staying []*job.Member
	room    map[*job.Member]int64
	copies  map[*job.Member]int
}

func newPicker(ms *job.Members) picker {
	p := picker{ms.Where((*job.Member).Staying), map[*job.Member]int64{}, map[*job.Member]int{}}
	for _, m := range ms.Where((*job.Member).Active) {
		p.room[m] = m.Spare
	}
	return p
}

// pick returns a member for one more copy, or nil. It prefers one whose machine has no
// copy, then one whose zone has none, and then one that has been given few.
func (p picker) pick(bytes int64, holders []*job.Member) (best *job.Member) {
	sharedRisk := func(m *job.Member) (risk int) {
		if slices.ContainsFunc(holders, func(h *job.Member) bool { return h.Staying() && h.Machine == m.Machine }) {
			risk += 2
		}
		if slices.ContainsFunc(holders, func(h *job.Member) bool { return h.Staying() && h.Zone == m.Zone }) {
			risk++
		}
		return risk
	}
	// Starting after the first holder makes a ring, so that the last member is not
	// left with only itself to choose.
	after := slices.Index(p.staying, holders[0]) + 1
	for _, m := range slices.Concat(p.staying[after:], p.staying[:after]) {
		fits := p.room[m] >= bytes && !slices.Contains(holders, m)
		if fits && (best == nil || cmp.Or(sharedRisk(m)-sharedRisk(best), p.copies[m]-p.copies[best]) < 0) {
			best = m
		}
	}
	if best != nil {
		p.room[best] -= bytes
		p.copies[best]++
	}
	return best
}
