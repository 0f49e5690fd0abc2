package placement

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A node's speed is averaged over a twentieth of the time that the job has
	// left, within these bounds. A long job can afford to be sure.
	minWindow = 200 * time.Millisecond
	maxWindow = 10 * time.Second
	// A plan must save minGain of the time that is left, plus reportLag. A smaller
	// gain may be noise, or come from reports of different ages.
	minGain   = 0.06
	reportLag = 50 * time.Millisecond
	// The time of the moves counts costFactor times, since it is certain and the gain is not.
	costFactor = 2
	// Moves that take less than slightCost of the time that is left can do little harm, so they
	// need not wait. Made early, they are also fewer, as each cell has more work left.
	slightCost = 0.01
	// After a difference in speed has passed too soon for a round to pay, the next must
	// last backoffFactor times as long. Loads do not come and go regularly.
	backoffFactor = 2
	// A backoff expires after backoffLife times its own length. Another useless
	// round then costs only a small share of the time since the last.
	backoffLife = 32
	// firstRate is the bytes a second that a node is assumed to move, until that is measured.
	firstRate = 500e6
	// A round that moves less than minTimedBytes measures round trips, not the rate.
	minTimedBytes = 8 << 20
)

// Meter follows one node's speed: the work that a core gets done in a second for
// which the job has wanted it. The zero Meter knows nothing.
type Meter struct{ work, seconds float64 }

// Add records work, and the time that it took summed over the node's cores.
func (m *Meter) Add(work float64, busy time.Duration, cores int, window time.Duration) {
	if work > 0 && busy > 0 {
		fade := math.Exp(-busy.Seconds() / float64(cores) / window.Seconds())
		m.work, m.seconds = m.work*fade+work, m.seconds*fade+busy.Seconds()
	}
}

// Speed returns 0 until enough time has been measured.
func (m *Meter) Speed(cores int) float64 {
	if m.seconds < float64(cores)*minWindow.Seconds()/2 {
		return 0
	}
	return m.work / m.seconds
}

// Rebalancer decides when cells are worth moving because some nodes are slower than
// others, or have more left to do. The zero Rebalancer is ready.
//
// It cannot know how long a difference will last, and one costs nothing while the faster
// nodes can work ahead. So it waits until the job has lost as much time as the moves would take.
// It backs off if the difference passes meanwhile, or if a round of moves has to be reversed
// before it has paid for itself.
type Rebalancer struct {
	window time.Duration
	rate   float64
	// lateSince has, for each node, since when every check has found it with too much work.
	lateSince []time.Time
	// lost is the seconds that the job has lost to idle cores since a node became late.
	// checked and work are the time of the last check, and the work that was then left.
	lost, work float64
	checked    time.Time
	// deferred is the round that would have paid at the last check, but had to wait.
	deferred *round
	// backoff is how long a difference must have held the job up, unless a round would
	// have paid by then.
	backoff      time.Duration
	backoffSince time.Time
	// last is the latest round of moves, if it was one of Check's.
	last *round
}

// Window returns the time to average speeds over.
func (p *Rebalancer) Window() time.Duration { return max(p.window, minWindow) }

// Check returns a plan that is worth its moves, or nil. The nodes' speeds are in
// work a second. It should be called again after half of [Rebalancer.Window].
func (p *Rebalancer) Check(now time.Time, cells []Cell, nodes []Node) (placed []int) {
	present := make([]int, len(cells))
	var work, speed float64
	for i, c := range cells {
		present[i], work = c.Node, work+c.Work
	}
	for _, n := range nodes {
		speed += n.Speed
	}
	p.window = time.Duration(min(work/speed/20, maxWindow.Seconds()) * float64(time.Second))
	before := shares(cells, present, len(nodes))
	// One check alone may have caught a hiccup.
	late := p.lateFor(now, before, nodes, speed)
	p.lost = max(0, p.lost+now.Sub(p.checked).Seconds()-(p.work-work)/speed)
	p.work, p.checked = work, now
	if late == 0 {
		if d := p.deferred; d != nil {
			p.backoff, p.backoffSince = max(p.backoff, backoffFactor*now.Sub(d.began)), now
		}
		p.lost, p.deferred = 0, nil
		return nil
	}
	if now.Sub(p.backoffSince) > backoffLife*p.backoff {
		p.backoff = 0
	}
	left := work * finish(before, nodes)
	weigh := func(placed []int) (r *round, cost float64, pays bool) {
		after := shares(cells, placed, len(nodes))
		saved := left - work*finish(after, nodes)
		cost = float64(Traffic(cells, placed, len(nodes))) / p.bytesPerSecond()
		return &round{began: now, gain: saved / left, before: before, after: after}, cost,
			saved >= minGain*left+reportLag.Seconds()+costFactor*cost
	}
	placed, _ = Plan(cells, nodes, true)
	next, cost, pays := weigh(placed)
	reversal := cost + p.Window().Seconds()
	last := p.last
	open := last != nil && len(last.after) == len(nodes) && !last.repays(last.took.Seconds()+reversal, now.Sub(last.began))
	switch {
	case open && last.reversedBy(next):
		// The round now does harm, so undo it at once. Going further would risk another reversal.
		placed, _ = Plan(cells, last.undoing(nodes, speed), true)
		if _, _, pays = weigh(placed); pays {
			p.backoff, p.backoffSince, p.last = backoffFactor*now.Sub(last.began), now, nil
		}
	case !pays:
	case p.mustWait(next, cost, reversal, left, late):
		next.began, p.deferred, pays = now.Add(-late), next, false
	case open: // a measured speed changes gradually, so this continues the last round
		last.after, last.gain, last.ended = next.after, 1-(1-last.gain)*(1-next.gain), false
	case last != nil:
		p.backoff, p.last = p.backoff/2, next
	default:
		p.last = next
	}
	if !pays {
		return nil
	}
	return placed
}

// mustWait reports whether the difference that r is to follow has held the job up too briefly so far.
// cost, reversal and left are the seconds to make r, to notice that it is wrong and undo it, and to end the job without it.
func (p *Rebalancer) mustWait(r *round, cost, reversal, left float64, late time.Duration) bool {
	heldUp := late
	if cost > slightCost*left {
		if heldUp = time.Duration(min(late.Seconds(), p.lost/r.gain) * float64(time.Second)); r.gain*heldUp.Seconds() < cost {
			return true
		}
	}
	// A backoff caused by a slight difference must not keep the job from following a large one.
	return heldUp < p.backoff && !r.repays(cost+reversal, heldUp)
}

// lateFor returns the longest that a node has had too large a share of the work.
func (p *Rebalancer) lateFor(now time.Time, shares []float64, nodes []Node, speed float64) (longest time.Duration) {
	if len(p.lateSince) != len(nodes) {
		p.lateSince = make([]time.Time, len(nodes))
	}
	for i, n := range nodes {
		switch since := &p.lateSince[i]; {
		case !(shares[i]*(1-minGain) > n.Speed/speed):
			*since = time.Time{}
		case since.IsZero():
			*since = now
		default:
			longest = max(longest, now.Sub(*since))
		}
	}
	return longest
}

func (p *Rebalancer) bytesPerSecond() float64 { return cmp.Or(p.rate, firstRate) }

// Moved records a round of moves, for whatever reason, with its [Traffic]. It
// returns how long to wait before the next check.
func (p *Rebalancer) Moved(traffic int64, took time.Duration) (rest time.Duration) {
	if rate := float64(traffic) / max(took, time.Microsecond).Seconds(); traffic >= minTimedBytes || rate > p.bytesPerSecond() {
		p.rate = rate
	}
	clear(p.lateSince)
	p.deferred = nil
	if p.last != nil && !p.last.ended {
		p.last.took, p.last.ended = p.last.took+took, true
	} else {
		p.last = nil
	}
	return p.Window() / 2
}

// shares returns each node's fraction of the work.
func shares(cells []Cell, placed []int, nodes int) []float64 {
	var work float64
	for _, c := range cells {
		work += c.Work
	}
	shares := make([]float64, nodes)
	for i, c := range cells {
		if c.Work > 0 {
			shares[placed[i]] += c.Work / work
		}
	}
	return shares
}

// finish returns the seconds until the last node is through with its share of one
// unit of work.
func finish(shares []float64, nodes []Node) (seconds float64) {
	for i, share := range shares {
		if share > 0 {
			seconds = max(seconds, share/nodes[i].Speed)
		}
	}
	return seconds
}

// Traffic returns the most bytes that a plan has any one node send and receive.
func Traffic(cells []Cell, placed []int, nodes int) (most int64) {
	bytes := make([]int64, nodes)
	for i, c := range cells {
		if to := placed[i]; to != c.Node {
			bytes[to] += c.Bytes
			bytes[c.Node] += c.Bytes
			most = max(most, bytes[to], bytes[c.Node])
		}
	}
	return most
}

// round is a plan that was carried out, together with the plans that soon continued it.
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

// repays reports whether r saves more within a time than cost, the seconds to make and reverse it.
func (r *round) repays(cost float64, within time.Duration) bool {
	return r.gain*within.Seconds() > costFactor*cost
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
