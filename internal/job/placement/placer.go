package placement

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
)

const (
	// MaxBytes caps every size that an app gives, so that sums of a few do not overflow.
	MaxBytes = math.MaxInt64 / 8
	// The speed of a node without work is forgotten after forgetAfter windows. The
	// node then counts as average, and so gets work by which to be measured again.
	forgetAfter = 25
)

// Placer knows where each of a job's cells is and what it costs, and makes plans.
// A plan has a member's index for each of Cells.
type Placer struct {
	// Cells is in the order of the grid's [Curve]. It refers to members by index.
	Cells []Cell

	grid     Grid
	members  *job.Members
	overhead func(*job.Member) int64 // the memory that a node needs beside its cells
	hasWork  bool                    // whether any cell had work at the start
	ids      []int                   // the ID of each of Cells
	position []int32                 // the inverse of ids
	lastNode []int32                 // where each of Cells was last, in any generation
	versions []uint64                // by ID, the version of its cost

	// loads is nil unless the cells are balanced by those; see load.go.
	loads []float32
	began time.Time

	rebalancer Rebalancer
	speeds     map[*job.Member]measured
	newSpeeds  bool // whether any was measured since the last check
	nextCheck  time.Time
}

type measured struct {
	Meter
	at time.Time
}

// NewPlacer returns a placer of cells that are nowhere yet. costs is by ID.
func NewPlacer(g Grid, costs []Cell, overhead func(*job.Member) int64, members *job.Members) *Placer {
	n := len(costs)
	p := &Placer{
		Cells: make([]Cell, n), grid: g, members: members, overhead: overhead, hasWork: anyWork(costs),
		ids: Curve(g.Rows, g.Cols, g.Scatter), position: make([]int32, n), lastNode: slices.Repeat([]int32{Nowhere}, n),
		versions: make([]uint64, n), speeds: map[*job.Member]measured{},
	}
	for i, id := range p.ids {
		p.position[id] = int32(i)
	}
	p.Reset(costs)
	return p
}

func anyWork(cells []Cell) bool {
	return slices.ContainsFunc(cells, func(c Cell) bool { return c.Work > 0 })
}

// Reset takes every cell off its node, and gives it the cost that costs has for its ID.
func (p *Placer) Reset(costs []Cell) {
	clear(p.versions)
	for i, id := range p.ids {
		p.Cells[i] = Cell{Bytes: costs[id].Bytes, Work: costs[id].Work, Node: Nowhere}
	}
}

// ByID returns a copy of the cells, in the order of their IDs.
func (p *Placer) ByID() []Cell {
	cells := make([]Cell, len(p.Cells))
	for i, id := range p.ids {
		cells[id] = p.Cells[i]
	}
	return cells
}

// SetCost updates a cell's cost, unless a later version is known.
func (p *Placer) SetCost(id vnode.ID, version uint64, cost Cell) {
	if c := &p.Cells[p.position[id]]; version >= p.versions[id] {
		c.Bytes, c.Work, p.versions[id] = cost.Bytes, cost.Work, version
	}
}

// Owner returns the member that a placed cell is on.
func (p *Placer) Owner(id vnode.ID) *job.Member { return p.members.All[p.Cells[p.position[id]].Node] }

// SetOwner records that a cell is on a member.
func (p *Placer) SetOwner(id vnode.ID, m *job.Member) {
	i := p.position[id]
	if p.Cells[i].Node != Nowhere && p.Owner(id).Session != nil {
		p.Owner(id).Cells--
	}
	p.Cells[i].Node, p.lastNode[i] = m.Index, int32(m.Index)
	m.Cells++
}

// Moves yields the cells that a plan puts somewhere else, each with its new owner.
func (p *Placer) Moves(plan []int) iter.Seq2[vnode.ID, *job.Member] {
	return func(yield func(vnode.ID, *job.Member) bool) {
		for i, node := range plan {
			if node != p.Cells[i].Node && !yield(vnode.ID(p.ids[i]), p.members.All[node]) {
				return
			}
		}
	}
}

// Bytes returns the size of the cells on each member, and of all cells.
func (p *Placer) Bytes() (each []int64, all int64) {
	each = make([]int64, len(p.members.All))
	for _, c := range p.Cells {
		if all = min(all+c.Bytes, MaxBytes); c.Node != Nowhere {
			each[c.Node] += c.Bytes
		}
	}
	return each, all
}

// Needs returns the memory that each member needs for the cells that it has, and
// for those that the plan, which may be nil, moves to it.
func (p *Placer) Needs(plan []int) []int64 {
	needs, overheads := make([]int64, len(p.members.All)), p.overheads()
	for i, c := range p.Cells {
		if c.Node != Nowhere {
			needs[c.Node] = cmp.Or(needs[c.Node], overheads[c.Node]) + c.Bytes
		}
		if plan != nil && plan[i] != c.Node {
			needs[plan[i]] = cmp.Or(needs[plan[i]], overheads[plan[i]]) + c.Bytes
		}
	}
	return needs
}

func (p *Placer) overheads() []int64 {
	byIndex := make([]int64, len(p.members.All))
	for _, m := range p.members.All {
		if m.Session != nil {
			byIndex[m.Index] = p.overhead(m)
		}
	}
	return byIndex
}

// A Limit says how much of a member's memory a plan may use.
type Limit func(*job.Member) int64

// Capacity is the memory that other jobs leave.
func Capacity(m *job.Member) int64 { return m.Capacity }

// WholeMemory is what the member would have without other jobs.
func WholeMemory(m *job.Member) int64 { return m.Memory }

// BesideShards is the memory that can be used without dropping a checkpoint's shards.
func BesideShards(m *job.Member) int64 { return min(m.Capacity, m.Reserved+m.Spare) }

// Plan is [Plan] for the job's cells and the members that stay.
func (p *Placer) Plan(limit Limit, level bool) (plan []int, short int64) {
	return p.plan(p.Cells, limit, level)
}

// PlanRestore is a plan for cells that are nowhere. As far as it can, it puts them
// back where they were in the last generation.
func (p *Placer) PlanRestore(limit Limit, level bool) (plan []int, short int64) {
	cells, taken, overheads := slices.Clone(p.Cells), make([]int64, len(p.members.All)), p.overheads()
	for i, node := range p.lastNode {
		if node == Nowhere || !p.members.All[node].Staying() {
			continue
		}
		if bytes := taken[node] + cells[i].Bytes; bytes <= limit(p.members.All[node])-overheads[node] {
			cells[i].Node, taken[node] = int(node), bytes
		}
	}
	if plan, short = p.plan(cells, limit, level); short > 0 {
		return p.Plan(limit, true)
	}
	return plan, 0
}

func (p *Placer) plan(cells []Cell, limit Limit, level bool) (plan []int, short int64) {
	nodes, _ := p.nodes(limit)
	if cells = p.weighed(cells); !p.hasWork && !anyWork(cells) { // the cells of an app that states no work must still be spread
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i].Work = 1
		}
	}
	if level && !slices.ContainsFunc(cells, func(c Cell) bool { return c.Node != Nowhere }) {
		if plan := p.grid.Bands(cells, nodes); plan != nil {
			return plan, 0
		}
	}
	return Plan(cells, nodes, level)
}

// nodes returns the members as [Plan] sees them. Their speeds are in work a second if
// any has been measured, and otherwise counts of workers.
func (p *Placer) nodes(limit Limit) (nodes []Node, anyMeasured bool) {
	nodes = make([]Node, len(p.members.All))
	if p.loads != nil {
		for _, m := range p.members.Where((*job.Member).Staying) {
			nodes[m.Index] = Node{Speed: float64(m.Workers), Room: limit(m) - p.overhead(m)}
		}
		return nodes, true
	}
	hasWork := make([]bool, len(nodes))
	for _, c := range p.Cells {
		if c.Node != Nowhere && c.Work > 0 {
			hasWork[c.Node] = true
		}
	}
	var sum, cores float64
	stale := p.members.Now().Add(-forgetAfter * p.rebalancer.Window())
	staying := p.members.Where((*job.Member).Staying)
	for _, m := range staying {
		n := &nodes[m.Index]
		if speed := p.speeds[m]; hasWork[m.Index] || speed.at.After(stale) {
			n.Speed = speed.Speed(m.Workers) * float64(m.Workers)
		}
		if n.Room = limit(m) - p.overhead(m); n.Speed > 0 {
			sum, cores = sum+n.Speed, cores+float64(m.Workers)
		}
	}
	average := 1.0
	if cores > 0 {
		average = sum / cores
	}
	for _, m := range staying {
		nodes[m.Index].Speed = cmp.Or(nodes[m.Index].Speed, average*float64(m.Workers))
	}
	return nodes, cores > 0
}

// Measure updates a member's speed from its new status. m must still have the old one.
func (p *Placer) Measure(m *job.Member, s job.Status) {
	if speed := p.speeds[m]; s.Busy > m.Busy {
		speed.Add(s.Work-m.Work, s.Busy-m.Busy, s.Workers, p.rebalancer.Window())
		p.speeds[m], p.newSpeeds = measured{speed.Meter, p.members.Now()}, true
	}
}

// PlanBySpeed returns a plan that moves cells off the members that would finish last.
// It returns nil if that does not pay, or if it is too soon to check again.
func (p *Placer) PlanBySpeed() (plan []int) {
	if !p.newSpeeds || !p.members.Passed(p.nextCheck) {
		return nil
	}
	if nodes, anyMeasured := p.nodes(Capacity); anyMeasured {
		plan = p.rebalancer.Check(p.members.Now(), p.weighed(p.Cells), nodes)
	}
	// A check takes time in proportion to the number of cells.
	p.newSpeeds, p.nextCheck = false, p.members.Now().Add(max(p.rebalancer.Window()/2, time.Duration(len(p.Cells))*5*time.Microsecond))
	return plan
}

// Moved records that a plan with the given [Traffic] has been carried out.
func (p *Placer) Moved(traffic int64, took time.Duration) {
	p.nextCheck = p.members.Now().Add(p.rebalancer.Moved(traffic, took))
}
