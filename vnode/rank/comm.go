package rank

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// Any matches every source, or every tag.
	Any = -1
	// Nobody is a rank for the edge of a grid. A send to it and a receive from it do nothing.
	Nobody = -2
)

// Comm is a communicator: one rank's handle on a group of ranks. Messages on one do not meet those on another.
type Comm struct {
	process    *process
	context    uint64
	rank, size int
	// members has each one's rank in the world, and ranks the inverse. Both are nil in the world itself.
	members []int
	ranks   map[int]int
	// spans keeps the sets that collectives multicast to.
	spans map[[2]int]vnode.Set
	// stage is the one in which the rank has made it. It has expired once a snapshot
	// has replaced that stage, since no replay would make it again.
	stage   int
	expired bool
}

// Rank returns the caller's place in the group, from 0.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks in the group.
func (c *Comm) Size() int { return c.size }

// Share returns the caller's part of n things, from lo up to hi, when they are dealt out in even runs.
func (c *Comm) Share(n int) (lo, hi int) { return share(n, c.rank, c.size) }

func share(n, part, parts int) (lo, hi int) {
	return int(int64(n) * int64(part) / int64(parts)), int(int64(n) * int64(part+1) / int64(parts))
}

// Printf prints on the job's driver, once, however often the rank is replayed.
func (c *Comm) Printf(format string, args ...any) {
	c.process.send(cell.Driver, vnode.Set{}, tagPrint, nil, fmt.Appendf(nil, format, args...), copied)
	c.process.flush()
}

// Progress says how far the rank has come. The job's progress is the mean of all its ranks.
func (c *Comm) Progress(done, total int) {
	if total > 0 && !c.process.replaying {
		const steps = 1000 // each is reported
		c.process.Progress = float64(int64(min(max(done, 0), total))*steps/int64(total)) / steps
	}
}

// Split is a collective that returns a communicator for the ranks that give the same colour. They
// are in the order of their keys, and then of their ranks. A negative colour gets nil.
func (c *Comm) Split(colour, key int) *Comm {
	p := c.process
	all := make([]int64, 3*c.size)
	allgather(c, callSplit, []int64{int64(colour), int64(key), int64(p.splits)}, all)
	var ranks []int
	for r := range c.size {
		if p.splits = max(p.splits, uint64(all[3*r+2])); all[3*r] == int64(colour) {
			ranks = append(ranks, r)
		}
	}
	if p.splits++; colour < 0 {
		return nil
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(all[3*a+1], all[3*b+1]) })
	part := &Comm{process: p, context: c.newContext(colour), size: len(ranks), ranks: map[int]int{}}
	for i, r := range ranks {
		part.members, part.ranks[c.worldRank(r)] = append(part.members, c.worldRank(r)), i
	}
	part.rank = part.ranks[p.id]
	return p.track(part)
}

// newContext follows a collective that has raised the members' splits to one count. None has
// had that before, so no other group of theirs has the context.
func (c *Comm) newContext(colour int) uint64 {
	context := fnv.New64a()
	fmt.Fprint(context, c.context, colour, c.process.splits)
	return context.Sum64()
}

func (c *Comm) copyAs(context uint64) *Comm {
	same := *c
	same.context = context
	return c.process.track(&same)
}

// track notes the stage of a new communicator, and returns the communicator.
func (p *process) track(c *Comm) *Comm {
	if c.stage = len(p.Stages) - 1; p.replaying {
		c.stage = p.stage
	}
	if c.stage > 0 { // the first stage is never replaced
		p.comms = append(p.comms, c)
	}
	return c
}

// expireComms drops the counts of the communicators and windows that were made from a stage on.
func (p *process) expireComms(stage int) {
	p.comms = slices.DeleteFunc(p.comms, func(c *Comm) bool {
		if c.expired = c.stage >= stage; c.expired {
			delete(p.oneWay, c.context)
			delete(p.windows, c.context)
		}
		return c.expired
	})
}

func (c *Comm) checkExpiry() {
	if c.expired {
		c.process.failf("this communicator or window was made in an earlier turn of the loop, and a move would lose it: make it before the loop")
	}
}

func (c *Comm) worldRank(rank int) int {
	if rank < 0 || rank >= c.size {
		c.process.failf("there is no rank %d: the communicator has 0 to %d", rank, c.size-1)
	} else if c.members != nil {
		return c.members[rank]
	}
	return rank
}

func (c *Comm) rankOf(worldRank int) int {
	if c.ranks != nil {
		return c.ranks[worldRank]
	}
	return worldRank
}

// othersIn returns the cells of the ranks from lo up to hi, but for the caller's.
func (c *Comm) othersIn(lo, hi int) vnode.Set {
	set, known := c.spans[[2]int{lo, hi}]
	if known {
		return set
	}
	if set = vnode.Range(vnode.ID(lo), vnode.ID(hi)); c.members != nil {
		ids := make([]vnode.ID, hi-lo)
		for i := range ids {
			ids[i] = vnode.ID(c.members[lo+i])
		}
		set = vnode.Of(ids...)
	}
	if set = set.Subtract(vnode.Of(vnode.ID(c.process.id))); c.spans == nil {
		c.spans = map[[2]int]vnode.Set{}
	}
	c.spans[[2]int{lo, hi}] = set
	return set
}
