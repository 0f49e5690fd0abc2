package program

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

func TestAJobWaitsForStragglersOnlyOnceItHasEnough(t *testing.T) {
	quick, slow := &seat{name: "quick", present: true}, &seat{name: "slow", present: true}
	r := roster{seats: map[peer.ID]*seat{{1}: quick, {2}: slow, {3}: {name: "shy", out: true, refusal: "no"}}}
	now := time.Now()
	expect := func(want string) {
		t.Helper()
		if waiting, err := r.verdict(now, false, 0); waiting != want || err != nil {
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

func TestRareCrashesDoNotAddUp(t *testing.T) {
	var s seat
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
	var last tail
	for i := range 10_000 {
		fmt.Fprintf(&last, "line %d\n", i)
	}
	if got := last.quote(); len(last.text) > tailBytes || !strings.Contains(got, "with:\nline ") || !strings.HasSuffix(got, "\nline 9999") {
		t.Errorf("got %q", got)
	}
}
