package placement

import (
	"math"
	"slices"
	"time"
)

// round is a plan that was carried out, with those that soon went on from it.
type round struct {
	began time.Time
	took  time.Duration
	ended bool
	// gain is the share of the time that it was to save.
	gain float64
	// before and after have each node's share of the work.
	before, after []float64
}

// reversedBy reports whether next is mostly a matter of taking back what r moved.
func (r *round) reversedBy(next *round) bool {
	var moved, back float64
	for i := range r.after {
		change, then := r.after[i]-r.before[i], next.after[i]-next.before[i]
		if moved += math.Abs(change); change*then < 0 {
			back += min(math.Abs(change), math.Abs(then))
		}
	}
	return back > moved/2
}

// repays weighs what r can save within a time against the seconds to make and reverse it.
func (r *round) repays(cost float64, within time.Duration) bool {
	return r.gain*within.Seconds() > caution*cost
}

// undoing returns the nodes with speeds that call for no more than to undo r.
func (r *round) undoing(nodes []Node, speed float64) []Node {
	nodes = slices.Clone(nodes)
	for i, n := range nodes {
		least, most := min(r.before[i], r.after[i]), max(r.before[i], r.after[i])
		if n.Speed > 0 && most > 0 {
			nodes[i].Speed = min(max(n.Speed, least*speed), most*speed)
		}
	}
	return nodes
}
