package main

import (
	"io"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/phx-grid/phx/vnode/cell"
)

// play shows a job that waits for 2 s and then runs for 5 s at 20 GFLOP/s.
// Node b joins at 30%, and a leaves from 60% to 70%.
func play(c *console, each func()) {
	v := newProgressView(c, "")
	defer v.close()
	for step := -20; step <= 50; step++ {
		p := cell.Progress{Job: "j1", Unit: "FLOP", Total: 100e9, Done: 2e9 * float64(max(0, step))}
		if step < 0 {
			p.Waiting = "1 node with workers"
		} else {
			p.Nodes = []cell.NodeReport{{Name: "a", Cells: 4, Leaving: step >= 30, Left: step >= 35}}
		}
		if step >= 15 {
			p.Nodes = append(p.Nodes, cell.NodeReport{Name: "b"})
		}
		v.update(time.Unix(100, 0).Add(time.Duration(step)*100*time.Millisecond), p)
		each()
	}
}

func TestProgressInALog(t *testing.T) {
	var log strings.Builder
	play(newConsole(&log), func() {})
	const want = `  0%  waiting for 1 node with workers
job j1 runs on 1 node
 20%  20.0 GFLOP/s on 1 node, 5s left
 30%  + b joined
 60%    a is leaving
 60%  20.0 GFLOP/s on 2 nodes, 3s left
 70%  - a left
100%  20.0 GFLOP/s on 1 node, 1s left
`
	if log.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &log, want)
	}
}

func TestAJobRunsOnceItsCellsAreDealt(t *testing.T) {
	var log strings.Builder
	v := newProgressView(newConsole(&log), "")
	for _, nodes := range [][]cell.NodeReport{
		{{Name: "quick"}},
		{{Name: "quick"}, {Name: "brief", Left: true}},
		{{Name: "quick", Cells: 2}, {Name: "brief", Left: true}, {Name: "slow", Cells: 2}},
	} {
		v.update(time.Unix(100, 0), cell.Progress{Job: "j1", Nodes: nodes})
	}
	if want := "job j1 runs on 2 nodes\n  0%  - brief left\n"; log.String() != want {
		t.Errorf("got %q, want %q", &log, want)
	}
}

func TestProgressTellsOfARecovery(t *testing.T) {
	var log strings.Builder
	v := newProgressView(newConsole(&log), ".")
	p := cell.Progress{Job: "j1", Unit: "FLOP", Total: 100, Nodes: []cell.NodeReport{{Name: "a", Cells: 4}, {Name: "b"}}}
	a, b := &p.Nodes[0], &p.Nodes[1]
	for i, step := range []func(){
		func() {},
		func() { p.Done, p.Unsaved = 5, 1 },
		func() { p.Done, p.Checkpoints, b.Leaving = 9, 1, true },
		func() { a.Failed, b.Failed, p.Recoveries, p.Waiting = true, true, 1, "a node with workers" },
		func() { p.Done = 0 },
		func() { p.Done, a.Failed, p.Waiting = 7, false, "" },
		func() { p.Done = 8 },
		func() { p.Done, p.Checkpoints = 13, 3 },
	} {
		step()
		v.update(time.Unix(int64(100+i), 0), p)
	}
	const want = `job j1 runs on 2 nodes
  5%  ! a checkpoint could not be written to its folder, so --resume cannot use it
  9%    b is leaving
  9%    first checkpoint written to .
  9%  ! a failed
  9%  ! b failed
  9%    recovery 1: the lost work is done again
  0%  waiting for a node with workers
  7%  + a is back
  8%    work resumes
 13%  3.0 FLOP/s on 1 node, 30s left
`
	if log.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &log, want)
	}
}

func TestProgressOnATerminal(t *testing.T) {
	for _, columns := range []int{20, 60, 80, 200} {
		var screen strings.Builder
		c := &console{w: &screen, width: func() int { return columns }}
		var last string
		play(c, func() {
			if last = c.status; utf8.RuneCountInString(last) >= columns {
				t.Fatalf("%q wraps at %d columns", last, columns)
			}
		})
		if columns >= 60 && (!strings.Contains(last, "████████  20.0 GFLOP/s") || strings.Contains(last, "░")) {
			t.Errorf("the last bar is %q", last)
		}
		if out := screen.String(); !strings.Contains(out, " \r 30%  + b joined\n") || !strings.HasSuffix(out, " \r") {
			t.Errorf("at %d columns, news does not replace the bar, or the bar is left behind", columns)
		}
	}
}

// Two nodes have handlers of 12 s each, which end half a second apart.
func TestProgressWithLongHandlers(t *testing.T) {
	c := &console{w: io.Discard, width: func() int { return 80 }}
	v := newProgressView(c, "")
	want := map[int]string{
		60: "  2 nodes", 130: " 0.16 runs/s on 2 nodes, 50s left", 250: " 0.16 runs/s on 2 nodes, 37s left",
		490: " 0.17 runs/s on 2 nodes, 12s left", 550: " 0.17 runs/s on 2 nodes, 6s left",
	}
	for tenth := range 600 {
		p := cell.Progress{Job: "j1", Unit: "runs", Total: 10, Done: float64(tenth/120 + max(0, tenth-5)/120), Nodes: make([]cell.NodeReport, 2)}
		if v.update(time.UnixMilli(int64(100*tenth)), p); !strings.HasSuffix(c.status, want[tenth]) {
			t.Errorf("after %v s the bar is %q, want %q", float64(tenth)/10, c.status, want[tenth])
		}
	}
}

func TestTheRateForgetsAPauseAndShowsAStall(t *testing.T) {
	var m rateMeter
	at := func(tenth int) time.Time { return time.UnixMilli(int64(100 * tenth)) }
	for tenth := range 121 {
		m.note(at(tenth), float64(max(0, tenth-50)))
	}
	for tenth, want := range map[int]float64{120: 10, 131: 20.0 / 3, 140: 0} {
		if got, _ := m.rate(at(tenth)); math.Abs(got-want) > 1e-9 {
			t.Errorf("at %d tenths of a second the rate is %v, want %v", tenth, got, want)
		}
	}
}

func TestProgressWithoutATotalShowsTheRate(t *testing.T) {
	var log strings.Builder
	screen := &console{w: io.Discard, width: func() int { return 80 }}
	for _, v := range []*progressView{newProgressView(newConsole(&log), ""), newProgressView(screen, "")} {
		for tenth := range 100 {
			v.update(time.UnixMilli(int64(100*tenth)), cell.Progress{Job: "j1", Nodes: []cell.NodeReport{{Cells: 1, Tasks: int64(250 * tenth)}}})
		}
	}
	const rate = "2.5k tasks/s on 1 node"
	if want := "job j1 runs on 1 node\n" + strings.Repeat("      "+rate+"\n", 3); log.String() != want || screen.status != rate {
		t.Errorf("the log is %q, and the bar %q", &log, screen.status)
	}
}

func TestAJobWithNoTotalShowsNoTimeLeft(t *testing.T) {
	screen := &console{w: new(strings.Builder), width: func() int { return 80 }}
	v := newProgressView(screen, "")
	for done := range 20 {
		v.update(time.UnixMilli(int64(100*done)), cell.Progress{Done: float64(done), Unit: "tasks", Nodes: []cell.NodeReport{{Tasks: int64(done)}}})
	}
	if want := "10.0 tasks/s on 1 node"; screen.status != want {
		t.Errorf("the bar is %q, want %q", screen.status, want)
	}
}
