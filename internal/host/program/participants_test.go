package program

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestAJobWaitsForStragglersOnlyOnceItHasEnough(t *testing.T) {
	quick, slow := &participant{name: "quick", present: true}, &participant{name: "slow", present: true}
	r := participants{byID: map[peer.ID]*participant{{1}: quick, {2}: slow, {3}: {name: "shy", dropped: true, refusal: "no"}}}
	now := time.Now()
	expect := func(want string) {
		t.Helper()
		if waiting, err := r.waitingFor(now, false, 0); waiting != want || err != nil {
			t.Fatalf("got %q and %v, want %q", waiting, err, want)
		}
	}
	expect("the program to start on 2 nodes")
	now = now.Add(time.Hour)
	expect("the program to start on 2 nodes")
	r.joined(quick, "id")
	expect("the program to start on 1 node")
	now = now.Add(stragglerWait)
	expect("")
}

func TestReportsKeepTheOrderOfFirstArrival(t *testing.T) {
	var r participants
	a, b, late := &participant{name: "a"}, &participant{name: "b"}, &participant{name: "late"}
	r.joined(b, "b's first")
	r.joined(a, "a's")
	r.noteExit(b, false, true)
	r.joined(b, "b's second")
	r.noteExit(a, true, false)
	r.noteExit(late, false, true) // its process never came
	if want := []cell.NodeReport{{Name: "b"}, {Name: "a", Left: true}}; !slices.Equal(r.reports, want) {
		t.Errorf("got %+v, want %+v", r.reports, want)
	}
}

func TestRareCrashesDoNotAddUp(t *testing.T) {
	var s participant
	now := time.Now()
	for range 10 {
		if now = now.Add(crashWindow * 2 / 3); s.crashed(now) {
			t.Fatal("gave up on a process that mostly runs")
		}
	}
	if !s.crashed(now) {
		t.Error("did not give up at the third crash within the window")
	}
}

func TestATailHasWholeLines(t *testing.T) {
	var last child.Tail
	for i := range 10_000 {
		fmt.Fprintf(&last, "line %d\n", i)
	}
	if got := quote(&last); len(last.String()) > child.TailBytes || !strings.Contains(got, "with:\nline ") || !strings.HasSuffix(got, "\nline 9999") {
		t.Errorf("got %q", got)
	}
}
