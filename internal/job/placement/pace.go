package placement

import (
	"math"
	"time"
)

const (
	// A node's speed is averaged over a twentieth of the time that the job has
	// left, within these bounds. A long job can afford to be sure.
	minWindow = 200 * time.Millisecond
	maxWindow = 10 * time.Second
	// A plan must save leastGain of the time left, and lag beside. Less may be
	// noise, or come from reports of different ages.
	leastGain = 0.06
	lag       = 50 * time.Millisecond
	// caution weighs the time of the moves, which is sure, against a gain that is not.
	caution = 2
	// restFactor is how many times as long as a round of moves the next must wait.
	restFactor = 3
	// patienceFactor is how many times as long as a difference lasted in vain the
	// next must last. A load that comes and goes does not keep time.
	patienceFactor = 2
	// patienceLife is for how many times its own length patience holds. To try
	// again in vain then costs a small share of the time since.
	patienceLife = 32
	// firstRate is taken for the bytes a second that a node moves, until one has.
	firstRate = 500e6
	// tellingBytes is the least that a round must move to be timed by more than
	// its round trips.
	tellingBytes = 8 << 20
)

// Meter follows one node's speed: the work that a core gets done in a second for
// which the job has wanted it. The zero Meter knows nothing.
type Meter struct{ work, seconds float64 }

// Add takes in that so many cores have done work in a time, summed over them.
func (m *Meter) Add(work float64, busy time.Duration, cores int, window time.Duration) {
	if work > 0 && busy > 0 {
		fade := math.Exp(-busy.Seconds() / float64(cores) / window.Seconds())
		m.work, m.seconds = m.work*fade+work, m.seconds*fade+busy.Seconds()
	}
}

// Speed returns 0 until there has been enough to go by.
func (m *Meter) Speed(cores int) float64 {
	if m.seconds < float64(cores)*minWindow.Seconds()/2 {
		return 0
	}
	return m.work / m.seconds
}

// Pacer decides when cells are worth moving because some nodes are slower than
// others, or have more left to do. The zero Pacer is ready.
//
// It cannot know how long a difference will last. So it follows the first at once,
// and is patient for a while if a round of moves has to be reversed before it has paid.
type Pacer struct {
	window time.Duration
	rate   float64
	// lateSince has, for each node, the first of the looks in a row that found it late.
	lateSince []time.Time
	// patience is how long a node must have been late, unless a round would have
	// paid by then.
	patience     time.Duration
	patientSince time.Time
	// last is the latest round of moves, if it was one of Look's.
	last *round
}

// Window returns the time to average speeds over.
func (p *Pacer) Window() time.Duration { return max(p.window, minWindow) }

// Look returns a plan that is worth its moves, or nil. The nodes' speeds are in
// work a second. It should be called again after half of [Pacer.Window].
func (p *Pacer) Look(now time.Time, cells []Cell, nodes []Node) (placed []int) {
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
	// One look may have caught a hiccup.
	late := p.lateFor(now, before, nodes, speed)
	if late == 0 {
		return nil
	}
	if now.Sub(p.patientSince) > patienceLife*p.patience {
		p.patience = 0
	}
	left := work * finish(before, nodes)
	weigh := func(placed []int) (r *round, cost float64, pays bool) {
		after := shares(cells, placed, len(nodes))
		saved := left - work*finish(after, nodes)
		cost = float64(Traffic(cells, placed, len(nodes))) / p.bytesPerSecond()
		return &round{began: now, gain: saved / left, before: before, after: after}, cost,
			saved >= leastGain*left+lag.Seconds()+caution*cost
	}
	placed, _ = Plan(cells, nodes, true)
	next, cost, pays := weigh(placed)
	reversal := cost + p.Window().Seconds()
	// What a slight difference has taught must not keep the job from following a large one.
	if late < p.patience && !next.repays(cost+reversal, late) {
		return nil
	}
	last := p.last
	open := last != nil && len(last.after) == len(nodes) && !last.repays(last.took.Seconds()+reversal, now.Sub(last.began))
	switch {
	case open && last.reversedBy(next):
		// To follow further would be to make the same bet again.
		placed, _ = Plan(cells, last.undoing(nodes, speed), true)
		if _, _, pays = weigh(placed); pays {
			p.patience, p.patientSince, p.last = patienceFactor*now.Sub(last.began), now, nil
		}
	case !pays:
	case open: // a speed is seen to change bit by bit
		last.after, last.gain, last.ended = next.after, 1-(1-last.gain)*(1-next.gain), false
	case last != nil:
		p.patience, p.last = p.patience/2, next
	default:
		p.last = next
	}
	if !pays {
		return nil
	}
	return placed
}

// lateFor returns the longest that a node has had too large a share of the work.
func (p *Pacer) lateFor(now time.Time, shares []float64, nodes []Node, speed float64) (longest time.Duration) {
	if len(p.lateSince) != len(nodes) {
		p.lateSince = make([]time.Time, len(nodes))
	}
	for i, n := range nodes {
		switch since := &p.lateSince[i]; {
		case !(shares[i]*(1-leastGain) > n.Speed/speed):
			*since = time.Time{}
		case since.IsZero():
			*since = now
		default:
			longest = max(longest, now.Sub(*since))
		}
	}
	return longest
}

func (p *Pacer) bytesPerSecond() float64 {
	if p.rate == 0 {
		return firstRate
	}
	return p.rate
}

// Moved takes in a round of moves, for whatever reason, with its [Traffic]. It
// returns how long to wait before the next look.
func (p *Pacer) Moved(traffic int64, took time.Duration) (rest time.Duration) {
	if rate := float64(traffic) / max(took, time.Microsecond).Seconds(); traffic >= tellingBytes || rate > p.bytesPerSecond() {
		p.rate = rate
	}
	clear(p.lateSince)
	if p.last != nil && !p.last.ended {
		p.last.took, p.last.ended = p.last.took+took, true
	} else {
		p.last = nil
	}
	return max(restFactor*took, p.Window()/2)
}

// shares returns each of so many nodes' share of the work.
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

// Traffic returns the most bytes that a plan has any of so many nodes send and receive.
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
