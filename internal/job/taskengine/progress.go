package taskengine

import (
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode/cell"
)

// progressEvery is how often a job's OnProgress is called.
const progressEvery = 100 * time.Millisecond

func (d *driver) inspect() inspect.Job {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state.Inspect(d.spec.Total)
}

func (d *driver) progress() cell.Progress {
	view := d.inspect()
	p := cell.Progress{Job: view.ID, Waiting: view.Waiting, Done: view.Done, Total: view.Total, Unit: view.Unit}
	for _, n := range view.Nodes {
		p.Nodes = append(p.Nodes, cell.NodeReport{
			Name: n.Name, Leaving: n.State == "leaving" || n.State == "left", Left: n.State == "left", Failed: n.State == "failed", Tasks: n.Tasks, Work: n.Work,
		})
	}
	return p
}

func (d *driver) showProgress() {
	defer d.fail(job.ErrGoexit) // otherwise it returns only when the job has ended
	for cond.Sleep(d.ctx, progressEvery) == nil {
		err := job.Protect(func() error {
			d.spec.OnProgress(d.progress())
			return nil
		})
		if err != nil {
			d.fail(err)
		}
	}
}
