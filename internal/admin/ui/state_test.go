package ui

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

func TestALongJobHasABoundedCurveWithExactRates(t *testing.T) {
	s := newScene("a", "b")
	s.pass(time.Hour)
	samples := s.Jobs[0].Samples
	if len(samples) < maxSamples/2 || len(samples) > maxSamples {
		t.Fatalf("%d samples", len(samples))
	}
	if first, last := samples[0].Seconds, samples[len(samples)-1].Seconds; first != 0.5 || last != s.job.AgeSeconds {
		t.Errorf("the curve runs from %v s to %v s of %v", first, last, s.job.AgeSeconds)
	}
	for i, b := range samples[1:] {
		a := samples[i]
		if span := b.Seconds - a.Seconds; span > 30 || b.Work-a.Work != 2*nodeRate*span || b.Bands[1]-a.Bands[1] != nodeRate*span {
			t.Fatalf("from %+v to %+v", a, b)
		}
	}
	if len(s.Nodes[0].CPU) != loadSamples {
		t.Errorf("a node has %d samples of its load", len(s.Nodes[0].CPU))
	}
}

func TestARecoveryDoesNotMakeTheRateNegative(t *testing.T) {
	s := newScene("a", "b")
	s.pass(5 * time.Second)
	s.job.Done, s.job.Nodes[1].Work = 0, 0
	s.pass(time.Second)
	samples := s.Jobs[0].Samples
	for i, b := range samples[1:] {
		if b.Work <= samples[i].Work {
			t.Fatalf("from %+v to %+v", samples[i], b)
		}
	}
}

func TestTheJobsThatEndedLastAreKept(t *testing.T) {
	s := newScene("a")
	others := func(from, count int, seen bool) {
		for i := range count {
			job := history.Job{ID: fmt.Sprint(from + i)}
			if s.record(job.Started()); seen {
				s.others = []inspect.Job{{ID: job.ID, AgeSeconds: 1}}
				s.pass(pollEvery)
			}
			s.others = nil
			s.record(job.Ended(nil))
			s.pass(pollEvery)
		}
	}
	others(0, 2*maxEndedJobs, true)
	s.end(nil)
	others(1000, 2*maxEndedJobs, false)
	var curves []string
	for _, j := range s.Jobs {
		if j.Samples != nil {
			curves = append(curves, j.ID)
		}
	}
	if want := []string{"lu-1", "93", "94", "95", "96", "97", "98", "99"}; !slices.Equal(curves, want) {
		t.Errorf("the jobs with curves are %q, want %q", curves, want)
	}
	if last := s.Jobs[len(s.Jobs)-1]; len(s.Jobs) != maxEndedJobs+maxEndedCurves || last.ID != "1099" || last.State != inspect.Succeeded {
		t.Errorf("of %d jobs, the last is %+v", len(s.Jobs), last)
	}
	s.members = nil
	others(2000, int(departedFor/pollEvery), true)
	if len(s.Colors) != 0 {
		t.Errorf("nodes that nothing shows have colours: %v", s.Colors)
	}
}

func TestADriverThatWasGivenUpBlamesNoHealthyWorker(t *testing.T) {
	s := newScene("driver", "a", "b")
	record, running := history.Job{ID: s.job.ID}, s.job
	s.record(record.Started())
	s.job = nil
	if s.pass(10 * time.Second); s.Jobs[0].Ended {
		t.Error("a job that is only missing has ended")
	}
	s.job = running
	s.happen(inspect.Crashed, "a")
	s.happen(inspect.Joined, "a")
	s.depart("b", "failed")
	s.pass(pollEvery)
	var marks []string
	for _, e := range s.Jobs[0].Events {
		marks = append(marks, fmt.Sprint(e.Node, " ", e.Kind))
	}
	if want := []string{"driver join", "a join", "b join", "b crash"}; !slices.Equal(marks, want) {
		t.Errorf("the marks are %q, want %q", marks, want)
	}
}

func TestAnIdleNodeThatLeftBetweenTwoPollsHasLeft(t *testing.T) {
	s := newScene("a")
	s.members = append(s.members, inspect.Node{Member: inspect.Member{ID: strings.Repeat("ab", 16), State: "alive", Workers: 1}})
	s.pass(pollEvery)
	s.recordOf(s.members[1].ID, history.Left)
	s.members = s.members[:1]
	if s.pass(pollEvery); s.Nodes[1].State != "left" {
		t.Errorf("the node is %+v", s.Nodes[1])
	}
}

func TestAJobOutlastsItsDriversSilence(t *testing.T) {
	s := newScene("a", "b")
	s.record(history.Job{ID: s.job.ID}.Started())
	before := s.Jobs[0]
	c := s.look()
	c.Nodes[0].Snapshot = nil
	for _, c.Jobs = range [][]inspect.Job{nil, {{ID: "lu-1", Waiting: "an answer from its driver"}}} {
		s.note(s.now, inspect.Query{}, c)
		if j := s.Jobs[0]; j.Ended || j.Done != before.Done || len(j.Samples) != len(before.Samples) || s.Nodes[0].State != "silent" {
			t.Fatalf("job %+v, driver %+v", j, s.Nodes[0])
		}
	}
}

func TestAStalledJobIsExplainedUntilItMoves(t *testing.T) {
	s := newScene("a", "b")
	s.stalled, s.job.Waiting = true, "a miracle"
	if s.pass(stallAfter / 2); s.nextStalledJob() != "" {
		t.Error("a short pause counts as a stall")
	}
	if s.pass(stallAfter); !strings.Contains(strings.Join(s.Jobs[0].Why, " "), "a miracle") {
		t.Errorf("the reasons are %q", s.Jobs[0].Why)
	}
	s.stalled = false
	if s.pass(pollEvery); s.Jobs[0].Why != nil {
		t.Errorf("a job that moves has the reasons %q", s.Jobs[0].Why)
	}
}

func TestAProgramWithoutCellsIsStalledOnlyWhileIdle(t *testing.T) {
	var h tracker
	child := inspect.Node{Member: inspect.Member{ID: "1", Job: "p"}, Snapshot: &inspect.Snapshot{Load: inspect.Load{CPU: 1}}}
	watch := func(from, to, sending int64) {
		for second := from; second <= to; second++ {
			child.Snapshot.SentBytes += sending
			program := inspect.Job{ID: "p", Program: true, AgeSeconds: float64(second)}
			h.note(time.Unix(second, 0), inspect.Query{}, inspect.Cluster{Nodes: []inspect.Node{child}, Jobs: []inspect.Job{program}})
		}
	}
	if watch(1, 10, 0); h.nextStalledJob() != "" {
		t.Error("a program that computes counts as stalled")
	}
	child.Snapshot.Load.CPU = 0.01
	if watch(11, 20, 100); h.nextStalledJob() != "" || h.Jobs[0].Samples[19].SentBytes != 1000 {
		t.Errorf("a program that sends is %+v", h.Jobs[0])
	}
	if watch(21, 30, 0); h.nextStalledJob() != "p" {
		t.Error("an idle program does not count as stalled")
	}
}

func TestDepartedNodesStayForAWhileAndKeepTheirColours(t *testing.T) {
	s := newScene("a", "b", "c")
	colors := maps.Clone(s.Colors)
	s.depart("b", "left")
	s.depart("c", "failed")
	s.join("d")
	s.pass(time.Second)
	var states []string
	for _, n := range s.Nodes {
		states = append(states, n.Name+" "+n.State)
	}
	if want := []string{"a alive", "d alive", "b left", "c failed"}; !slices.Equal(states, want) {
		t.Errorf("nodes are %q, want %q", states, want)
	}
	if colors[s.Nodes[1].ID] = 3; !maps.Equal(s.Colors, colors) {
		t.Errorf("colours are %v, want %v", s.Colors, colors)
	}
	if s.pass(departedFor); len(s.Nodes) != 2 || s.Nodes[0].SendRate != 2000 {
		t.Errorf("nodes are %+v", s.Nodes)
	}
}

// A state is encoded by a browser's goroutine, while the tracker goes on.
func TestAStateNeverChanges(t *testing.T) {
	s := newScene("a", "b", "c")
	for range 3 * maxSamples / 40 {
		state := s.state
		before, _ := json.Marshal(state)
		s.pass(40 * pollEvery)
		if after, err := json.Marshal(state); err != nil || string(before) != string(after) {
			t.Fatalf("a state has changed at %v s (%v)", s.job.AgeSeconds, err)
		}
	}
}

func TestALongJobsLatestSamplesStayClose(t *testing.T) {
	s := newScene("a")
	s.pass(20 * time.Minute)
	for range 20 {
		s.pass(pollEvery)
		latest := s.Jobs[0].Samples[len(s.Jobs[0].Samples)-5:]
		if span := latest[4].Seconds - latest[0].Seconds; span != 2 {
			t.Fatalf("the rate of the last 2 s is taken over %v s", span)
		}
	}
}

func TestAProgramsCurveOutlastsItsFirstProcessesSilence(t *testing.T) {
	s := newScene("a", "b")
	s.members[0].Job = s.job.ID
	s.pass(5 * time.Second)
	before, c := s.Jobs[0], s.look()
	// Its parent still answers, and knows of no cells.
	c.Nodes[0].Snapshot, c.Jobs = nil, []inspect.Job{{ID: s.job.ID, Program: true, AgeSeconds: 60}}
	s.note(s.now, inspect.Query{}, c)
	if s.pass(pollEvery); len(s.Jobs[0].Samples) != len(before.Samples)+1 {
		t.Errorf("%d samples are left of %d", len(s.Jobs[0].Samples), len(before.Samples))
	}
}

func TestTheGridOutlastsADriverThatIsStuck(t *testing.T) {
	s := newScene("a")
	stuck := s.work(1)
	stuck.Stuck, stuck.Grid = true, nil
	if s.note(s.now, inspect.Query{}, inspect.Cluster{Jobs: []inspect.Job{stuck}}); s.Jobs[0].Grid == nil {
		t.Error("the job seems to have no cells")
	}
}
