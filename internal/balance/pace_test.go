package balance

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
		"or to be fast":           {bytes: 1e9, speed: 4, rate: 1e10, want: true},
	} {
		var p Pacer
		if tc.rate > 0 {
			if rest := p.Moved(tc.rate, time.Second); rest != restFactor*time.Second {
				t.Errorf("%s: a rest of %v", name, rest)
			}
		}
		cells, nodes := twoHalves(tc.bytes), []Node{{10, 1 << 50}, {tc.speed, 1 << 50}}
		if p.Look(cells, nodes) != nil {
			t.Errorf("%s: one look was enough", name)
		}
		if got := p.Look(cells, nodes) != nil; got != tc.want {
			t.Errorf("%s: moves is %v, want %v", name, got, tc.want)
		}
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
