package placement

import (
	"cmp"
	"slices"
	"time"

	"github.com/phx-grid/phx/vnode"
)

// A cell's load is the share of a core that it has lately used where it is. On a slow node
// that is more, so all cores count alike, and a few rounds of moves find the balance.
//
// Such a job does not say how much it has left to do. It is taken to go on for as long as it
// has run, within these bounds.
const minHorizon, maxHorizon = 4 * time.Second, time.Minute

// leastLoad is the share of the mean that any cell counts for, so that idle ones are spread too.
const leastLoad = 0.05

// GoByLoads has plans go by [Placer.SetLoad], and not by the cells' work.
func (p *Placer) GoByLoads() { p.loads, p.began = make([]float32, len(p.Cells)), p.members.Now() }

// SetLoad updates a cell's load, unless that is 0, which means not known.
func (p *Placer) SetLoad(id vnode.ID, load float32) {
	if p.loads != nil && load > 0 {
		p.loads[p.position[id]], p.newSpeeds = min(load, 1), true
	}
}

// weighed returns the cells with the core seconds that they are expected to need as their work.
func (p *Placer) weighed(cells []Cell) []Cell {
	if p.loads == nil {
		return cells
	}
	var sum, known float64
	for _, load := range p.loads {
		if load > 0 {
			sum, known = sum+float64(load), known+1
		}
	}
	mean := 1 / float64(len(cells))
	if known > 0 {
		mean = sum / known
	}
	horizon := min(max(p.members.Now().Sub(p.began), minHorizon), maxHorizon).Seconds()
	cells = slices.Clone(cells)
	for i, load := range p.loads {
		cells[i].Work = horizon * max(cmp.Or(float64(load), mean), leastLoad*mean)
	}
	return cells
}
