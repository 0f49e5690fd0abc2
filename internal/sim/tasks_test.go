package sim

import (
	"io"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

func taskScenario(seed uint64, trace io.Writer) *world { return drawScenario(seed, trace, newTaskLoad) }

func TestTaskSeeds(t *testing.T) {
	t.Parallel()
	playSeeds(t, *seeds/2, taskScenario,
		"tasks resumed", "tasks of an earlier driver taken over", "two drivers of one job", "task given back", "task given up")
}

// rewriteReports changes what the workers tell the driver.
func rewriteReports(change func(*taskexec.Report)) func(*world) {
	return func(w *world) {
		load := w.load.(*taskLoad)
		w.load = saboteur{workload: load, onReceive: func(n, from *node, head, body []byte) {
			if r := (taskexec.Report{}); slices.Equal(head, reportHead) && rpc.Unmarshal(body, &r) == nil {
				change(&r)
				body = rpc.Marshal(r)
			}
			load.receive(n, from, head, body)
		}}
	}
}

func TestSabotageOfTasksIsCaught(t *testing.T) {
	testSabotage(t, taskScenario, 0, []sabotage{
		{"hide a worker's tasks from a new driver", tasksOnce, "starts again", rewriteReports(func(r *taskexec.Report) {
			if r.Slots > 0 {
				r.Started, r.Results = nil, nil
			}
		})},
		{"drop the tasks that are given back", progress, "results", rewriteReports(func(r *taskexec.Report) { r.Returned = nil })},
		{"swap a result", tasksOnce, "wrong result", rewriteReports(func(r *taskexec.Report) {
			if len(r.Results) > 1 {
				r.Results[0].Seq, r.Results[1].Seq = r.Results[1].Seq, r.Results[0].Seq
			}
		})},
	})
}
