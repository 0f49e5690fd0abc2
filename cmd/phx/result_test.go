package main

import (
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
)

func TestResultTellsLeftFromFailed(t *testing.T) {
	r := newJobResult(cell.Report{Moves: 3, Checkpoints: 2, Recoveries: 1, Resumed: true, Nodes: []cell.NodeReport{
		{Name: "a", Work: 2, Tasks: 20}, {Name: "b", Work: 1, Tasks: 9, Leaving: true, Left: true}, {Name: "c", Work: 1, Tasks: 8, Leaving: true, Failed: true},
	}}, 1, true, "f00d")
	const want = `digest       f00d
moves        3
checkpoints  2
recoveries   1
resumed      from the checkpoint of an earlier run

NODE        WORK  TASKS  RECEIVED
a           50%   20     0 B
b (left)    25%   9      0 B
c (failed)  25%   8      0 B
`
	if got := r.report(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSharesGoByTasksWhereNoWorkIsMeasured(t *testing.T) {
	r := newJobResult(cell.Report{Nodes: []cell.NodeReport{{Name: "a", Tasks: 30}, {Name: "b", Tasks: 10}}}, 1, true, "")
	if got := r.nodeTable(); !strings.Contains(got, "a     75%") || !strings.Contains(got, "b     25%") {
		t.Errorf("got %s", got)
	}
}
