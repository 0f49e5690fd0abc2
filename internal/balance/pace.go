package balance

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
type Pacer struct {
	window time.Duration
	rate   float64
	// doubted is set when the last look found the nodes uneven.
	doubted bool
}

// Window returns the time to average speeds over.
func (p *Pacer) Window() time.Duration { return max(p.window, minWindow) }

// Look returns a plan that is worth its moves, or nil. The nodes' speeds are in
// work a second. It should be called again after half of [Pacer.Window].
func (p *Pacer) Look(cells []Cell, nodes []Node) (placed []int) {
	now := make([]int, len(cells))
	var work, speed float64
	for i, c := range cells {
		now[i], work = c.Node, work+c.Work
	}
	for _, n := range nodes {
		speed += n.Speed
	}
	left := finish(cells, nodes, now)
	p.window = time.Duration(min(work/speed/20, maxWindow.Seconds()) * float64(time.Second))
	// One look may have caught a hiccup.
	before := p.doubted
	if p.doubted = work/speed < left*(1-leastGain); !p.doubted || !before {
		return nil
	}
	placed, _ = Plan(cells, nodes, true)
	cost := float64(Traffic(cells, placed, len(nodes))) / p.bytesPerSecond()
	if left-finish(cells, nodes, placed) < leastGain*left+lag.Seconds()+caution*cost {
		return nil
	}
	return placed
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
	p.doubted = false
	return max(restFactor*took, p.Window()/2)
}

// finish returns the seconds until the last node is through with its cells.
func finish(cells []Cell, nodes []Node, placed []int) (seconds float64) {
	loads := make([]float64, len(nodes))
	for i, c := range cells {
		loads[placed[i]] += c.Work
	}
	for i, load := range loads {
		if load > 0 {
			seconds = max(seconds, load/nodes[i].Speed)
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
