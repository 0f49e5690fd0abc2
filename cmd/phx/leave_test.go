package main

import (
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

func TestWhatHoldsALeaveUp(t *testing.T) {
	jobs := []control.Job{
		{ID: "j1", Driver: "a", Nodes: []control.JobNode{{Name: "b", Cells: 5}}},
		{ID: "j2", Driver: "c", Nodes: []control.JobNode{{Name: "a", Cells: 3}}, Waiting: "room"},
	}
	const want = "it drives job j1; it has 3 cells of job j2; job j2 is waiting for room"
	if got := leaveBlockers("a", jobs); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
