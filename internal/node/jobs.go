package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/vnode/cell"
)

// Run runs a job with this node as its driver; see [cell.Cluster].
func (n *Node) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	if n.life.Err() != nil {
		return cell.Report{}, ErrClosed
	}
	if err := checkAppName(spec.App); err != nil {
		return cell.Report{}, err
	}
	if n.cfg.WrapRun != nil {
		return n.cfg.WrapRun(ctx, spec, n.run)
	}
	if n.cfg.Role != discovery.Library { // phx records its jobs, with the verdicts of their checks
		return n.run(ctx, spec, engine.RunOptions{})
	}
	job := history.Job{ID: n.engine.NextJobID(spec.App.Name), App: spec.App.Name, User: history.User(), Priority: spec.Priority}
	n.history.Record(job.Started())
	report, err := n.run(ctx, spec, engine.RunOptions{ID: job.ID})
	n.history.Record(job.Ended(err))
	return report, err
}

func (n *Node) run(ctx context.Context, spec cell.Spec, options engine.RunOptions) (cell.Report, error) {
	if spec.Tasks == nil {
		return n.engine.RunWith(ctx, spec, options)
	}
	options.ID = cmp.Or(options.ID, n.engine.NextJobID(spec.App.Name))
	return n.tasks.RunApp(ctx, spec, options)
}

// allJobs is the jobs on cells and the jobs of tasks, as package control sees them.
type allJobs struct {
	cells *engine.Engine
	tasks *taskengine.Engine
}

func (j allJobs) Jobs() []engine.JobInfo { return slices.Concat(j.cells.Jobs(), j.tasks.Jobs()) }

func (j allJobs) Cancel(job string) bool { return j.cells.Cancel(job) || j.tasks.Cancel(job) }

func (j allJobs) Pause(job string, paused bool) bool {
	return j.cells.Pause(job, paused) || j.tasks.Pause(job, paused)
}

func (j allJobs) PauseAll(paused bool) {
	j.cells.PauseAll(paused)
	j.tasks.PauseAll(paused)
}

func (j allJobs) Abort(cause error) {
	j.cells.Abort(cause)
	j.tasks.Abort(cause)
}
