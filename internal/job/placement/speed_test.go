package placement

import (
	"testing"
	"time"
)

func TestAMeterFollowsAChange(t *testing.T) {
	var m Meter
	const cores, window = 4, time.Second
	if m.Add(1, time.Millisecond, cores, window); m.Speed(cores) != 0 {
		t.Error("a millisecond is enough for a speed")
	}
	for _, speed := range []float64{100, 40} {
		for range 40 { // four windows
			m.Add(speed*cores/10, cores*window/10, cores, window)
			m.Add(0, window, cores, window) // as when the job loads its input
		}
		if got := m.Speed(cores); got < speed*0.95 || got > speed*1.05 {
			t.Errorf("the speed is %v, want %v", got, speed)
		}
	}
}

// twoHalves is a second of work on each of two nodes at speed 10.
func twoHalves(bytes int64) []Cell {
	cells := make([]Cell, 20)
	for i := range cells {
		cells[i] = Cell{Bytes: bytes, Work: 1, Node: i / 10}
	}
	return cells
}

var start = time.Unix(1, 0)

func TestMovesMustPay(t *testing.T) {
	for name, tc := range map[string]struct {
		bytes int64
		speed float64
		rate  int64 // of an earlier round, if not 0
		want  bool
	}{
		"a slow node":             {bytes: 1e6, speed: 4, want: true},
		"a node that is near par": {bytes: 1e6, speed: 9.2},
		"heavy cells":             {bytes: 1e9, speed: 4},
		"a link found to be slow": {bytes: 1e7, speed: 4, rate: 1e7},
		"or to be fast":           {bytes: 1e9, speed: 4, rate: 2e10, want: true},
	} {
		var p Rebalancer
		if tc.rate > 0 {
			p.Moved(tc.rate, time.Second)
		}
		cells, nodes := twoHalves(tc.bytes), []Node{{10, 1 << 50}, {tc.speed, 1 << 50}}
		if p.Check(start, cells, nodes) != nil {
			t.Errorf("%s: one look was enough", name)
		}
		if got := p.Check(start.Add(time.Minute), cells, nodes) != nil; got != tc.want {
			t.Errorf("%s: moves is %v, want %v", name, got, tc.want)
		}
	}
}

// lateNode has a Rebalancer look at two nodes ten times a second, for up to a time or until it
// makes a plan. A round of moves would take about half a second.
type lateNode struct {
	Rebalancer
	at   time.Duration
	done float64
}

// run does work at a rate, while the nodes could do 10 and slow a second.
func (l *lateNode) run(span time.Duration, slow, rate float64) (moves bool) {
	const tick = 100 * time.Millisecond
	for end := l.at + span; l.at < end && !moves; l.at, l.done = l.at+tick, l.done+rate*tick.Seconds() {
		cells := twoHalves(60e6)
		for i := range cells {
			cells[i].Work = 10 - l.done/20
		}
		moves = l.Check(start.Add(l.at), cells, []Node{{10, 1 << 50}, {slow, 1 << 50}}) != nil
	}
	return moves
}

func TestNothingMovesWhileTheFasterNodeWorksAhead(t *testing.T) {
	var l lateNode
	if l.run(3*time.Second, 4, 14) {
		t.Errorf("cells moved at %v, with no core idle", l.at)
	}
	if l.run(300*time.Millisecond, 4, 8) || !l.run(2*time.Second, 4, 8) {
		t.Errorf("the nodes go in step from 3 s on, and the decision is wrong at %v", l.at)
	}
}

func TestADifferenceThatPassesMakesTheNextWait(t *testing.T) {
	var l lateNode
	if l.run(2*time.Second, 4, 14) || l.run(time.Second, 10, 20) || l.run(2*time.Second, 4, 8) || !l.run(4*time.Second, 4, 8) {
		t.Errorf("the decision is wrong at %v", l.at)
	}
}

func TestCellsThatAreAllButFinishedStay(t *testing.T) {
	cells := twoHalves(1000)
	for i := 15; i < 20; i++ {
		cells[i].Work = 0.01
	}
	placed, _ := Plan(cells, []Node{{10, 1 << 50}, {1, 1 << 50}}, true)
	if moved := Traffic(cells, placed, 2); moved != 4000 || placed[19] != 1 {
		t.Errorf("%d bytes moved, to %v", moved, placed)
	}
}

// course steps a Rebalancer through a job on two nodes that go in step, as LU's do, and
// do no work while cells move. It returns the job's time, and its rounds of moves.
func course(work float64, balanced bool, speeds func(at time.Duration) [2]float64) (at time.Duration, rounds int) {
	const bytesPerSecond = 200e6
	tick := max(10*time.Millisecond, time.Duration(work)*time.Second/8000)
	cells, placed := make([]Cell, 44), make([]int, 44)
	for i := range placed {
		placed[i] = i % 2
	}
	var p Rebalancer
	var meters [2]Meter
	for nextLook := at; work > 0; at += tick {
		var nodes, seen []Node
		for i, speed := range speeds(at) {
			meters[i].Add(speed*tick.Seconds(), tick, 1, p.Window())
			nodes, seen = append(nodes, Node{speed, 1 << 50}), append(seen, Node{meters[i].Speed(1), 1 << 50})
		}
		for i := range cells {
			cells[i] = Cell{Bytes: 12e6, Work: work / float64(len(cells)), Node: placed[i]}
		}
		work -= tick.Seconds() / finish(shares(cells, placed, 2), nodes)
		if !balanced || at < nextLook || seen[0].Speed == 0 {
			continue
		}
		nextLook = at + p.Window()/2
		if plan := p.Check(start.Add(at), cells, seen); plan != nil {
			traffic := Traffic(cells, plan, 2)
			took := time.Duration(float64(traffic) / bytesPerSecond * float64(time.Second))
			placed, rounds, at = plan, rounds+1, at+took
			nextLook = at + p.Moved(traffic, took)
		}
	}
	return at, rounds
}

func roaming(period time.Duration) func(time.Duration) [2]float64 {
	return func(at time.Duration) [2]float64 {
		speeds := [2]float64{1, 1}
		speeds[at/period%2] = 0.4
		return speeds
	}
}

func TestALoadThatRoamsIsSatOut(t *testing.T) {
	for _, period := range []time.Duration{2 * time.Second, 3 * time.Second, 4 * time.Second} {
		for _, work := range []float64{20, 40, 80} {
			still, _ := course(work, false, roaming(period))
			took, rounds := course(work, true, roaming(period))
			if took > still+2*time.Second || rounds > 3 {
				t.Errorf("%v of work, a period of %v: %v and %d rounds, and %v with no moves", work, period, took, rounds, still)
			}
		}
	}
}

func TestALoadThatStaysIsFollowed(t *testing.T) {
	const work = 60
	for name, speeds := range map[string]func(time.Duration) [2]float64{
		"for long":      roaming(20 * time.Second),
		"after roaming": func(at time.Duration) [2]float64 { return roaming(3 * time.Second)(min(at, 10*time.Second)) },
	} {
		still, _ := course(work, false, speeds)
		took, rounds := course(work, true, speeds)
		if took > still*4/5 {
			t.Errorf("%s: %v and %d rounds, and %v with no moves", name, took, rounds, still)
		}
	}
}

// A slight difference takes minutes to pay, and so to be reversed in vain.
func TestOneReversalDoesNotHoldOffALongJob(t *testing.T) {
	const work, calm = 8000, 10 * time.Minute
	after := func(early float64) func(time.Duration) [2]float64 {
		return func(at time.Duration) [2]float64 {
			switch {
			case at < 150*time.Second:
				return [2]float64{early, 1}
			case at < calm:
				return [2]float64{1, 1}
			}
			return roaming(4 * time.Minute)(at)
		}
	}
	still, _ := course(work, false, after(0.8))
	best, _ := course(work, true, after(1))
	if took, rounds := course(work, true, after(0.8)); took > best+(still-best)/4 {
		t.Errorf("%v and %d rounds; with no early load %v, and with no moves %v", took, rounds, best, still)
	}
}

func TestBackoffEnds(t *testing.T) {
	const backoff = time.Second
	for calm, want := range map[time.Duration]bool{backoff: false, backoffLife * backoff: true} {
		p := Rebalancer{backoff: backoff, backoffSince: start}
		cells, nodes := twoHalves(1e6), []Node{{10, 1 << 50}, {4, 1 << 50}}
		p.Check(start.Add(calm), cells, nodes)
		if got := p.Check(start.Add(calm+minWindow), cells, nodes) != nil; got != want {
			t.Errorf("after %v, moves is %v, want %v", calm, got, want)
		}
	}
}
